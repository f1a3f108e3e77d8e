package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	describecmd "k8s.io/kubectl/pkg/cmd/describe"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	"k8s.io/kubectl/pkg/describe"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/cli/progress"
)

func newDescribe(env *environment) *cobra.Command {
	factory := newFactory(env)
	flags := describecmd.NewDescribeFlags(factory, env.IOStreams)
	cmd := &cobra.Command{
		Use: "describe TYPE [NAME...]", Short: "Show resources with their conditions, hosts, events and the next step",
		Example: "  muster describe cluster shop\n  muster describe app greeter\n  muster describe hosts -l rack=r1",
		Run: func(cmd *cobra.Command, args []string) {
			options, err := flags.ToOptions("muster", args)
			cmdutil.CheckErr(err)
			manager, err := env.client()
			cmdutil.CheckErr(err)
			objects, err := factory.DynamicClient()
			cmdutil.CheckErr(err)
			stock := options.Describer
			options.Describer = func(mapping *meta.RESTMapping) (describe.ResourceDescriber, error) {
				if mapping.Resource.Group != api.Group {
					return stock(mapping)
				}
				return describer{ctx: cmd.Context(), manager: manager, objects: objects.Resource(mapping.Resource)}, nil
			}
			cmdutil.CheckErr(options.Validate())
			cmdutil.CheckErr(options.Run())
		},
	}
	flags.AddFlags(cmd)
	return fromKubectl(env, cmd)
}

// describer describes any of Muster's own kinds.
type describer struct {
	ctx     context.Context
	manager *client.Client
	objects dynamic.NamespaceableResourceInterface
}

func (d describer) Describe(namespace, name string, settings describe.DescriberSettings) (string, error) {
	object, err := d.objects.Namespace(namespace).Get(d.ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	var out bytes.Buffer
	if err := describeFields(&out, object.DeepCopy()); err != nil {
		return "", err
	}
	if err := describeInEffect(&out, object); err != nil {
		return "", err
	}
	if err := describeHardware(&out, object); err != nil {
		return "", err
	}
	if object.GetKind() == "Cluster" {
		hosts, err := d.manager.Hosts().List(d.ctx, metav1.ListOptions{
			LabelSelector: labels.FormatLabels(labels.Set{api.LabelNamespace: namespace, api.LabelCluster: name}),
		})
		if err != nil {
			return "", err
		}
		section(&out, "Hosts", []string{"NAME", "GROUP", "PHASE", "ADDRESS", "STEP"}, hosts.Items, func(host api.Host) []string {
			return []string{host.Name, host.Labels[api.LabelGroup], string(host.Status.Phase), host.Status.Address, progress.Step(&host)}
		})
	}
	if err := d.describeApps(&out, object); err != nil {
		return "", err
	}
	if settings.ShowEvents {
		if err := d.describeEvents(&out, object); err != nil {
			return "", err
		}
	}
	err = describeNext(&out, object)
	return out.String(), err
}

func (d describer) describeEvents(out io.Writer, object *unstructured.Unstructured) error {
	events, err := d.manager.Events(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)).List(d.ctx, metav1.ListOptions{
		FieldSelector: "involvedObject.uid=" + string(object.GetUID()),
	})
	if err != nil {
		return err
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	section(out, "Events", []string{"TYPE", "REASON", "AGE", "COUNT", "MESSAGE"}, events.Items, func(e corev1.Event) []string {
		return []string{e.Type, e.Reason, metatable.ConvertToHumanReadableDateType(e.LastTimestamp), fmt.Sprint(e.Count), e.Message}
	})
	return nil
}

// describeApps prints an App's endpoints, or a Cluster's Apps.
func (d describer) describeApps(out io.Writer, object *unstructured.Unstructured) error {
	switch object.GetKind() {
	case "App":
		var app api.App
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &app); err != nil {
			return err
		}
		section(out, "Endpoints", []string{"SCOPE", "ADDRESS", "PROTOCOL", "CONTAINER PORT"}, app.Status.Endpoints, func(e api.AppEndpoint) []string {
			address := net.JoinHostPort(e.Address, fmt.Sprint(e.Port))
			if e.Host != "" {
				address += " (" + e.Host + ")"
			}
			return []string{string(e.Scope), address, string(e.Protocol), fmt.Sprint(e.ContainerPort)}
		})
	case "Cluster":
		apps, err := d.manager.Apps(object.GetNamespace()).List(d.ctx, metav1.ListOptions{FieldSelector: "spec.cluster=" + object.GetName()})
		if err != nil {
			return err
		}
		section(out, "Apps", []string{"NAME", "STATUS", "MESSAGE"}, apps.Items, func(app api.App) []string {
			ready := cmp.Or(meta.FindStatusCondition(app.Status.Conditions, api.AppReady), &metav1.Condition{})
			return []string{app.Name, ready.Reason, ready.Message}
		})
	}
	return nil
}

// describeFields prints spec and status as YAML, under the names that a user writes, and the conditions as a table.
func describeFields(out io.Writer, object *unstructured.Unstructured) error {
	var conditioned struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &conditioned); err != nil {
		return err
	}
	unstructured.RemoveNestedField(object.Object, "status", "conditions")
	unstructured.RemoveNestedField(object.Object, "status", "endpoints")
	unstructured.RemoveNestedField(object.Object, "status", "effectiveSpec")
	for _, field := range []string{"id", "zeros"} {
		unstructured.RemoveNestedField(object.Object, "status", "template", field)
	}
	for _, list := range hardwareLists {
		unstructured.RemoveNestedField(object.Object, "status", "facts", list)
	}

	fmt.Fprintf(out, "Name:       %s\n", object.GetName())
	if object.GetNamespace() != "" {
		fmt.Fprintf(out, "Namespace:  %s\n", object.GetNamespace())
	}
	fmt.Fprintf(out, "Labels:     %s\n", labels.FormatLabels(object.GetLabels()))
	fmt.Fprintf(out, "Age:        %s\n", metatable.ConvertToHumanReadableDateType(object.GetCreationTimestamp()))
	if deleted := object.GetDeletionTimestamp(); deleted != nil {
		fmt.Fprintf(out, "Deleting:   for %s\n", metatable.ConvertToHumanReadableDateType(*deleted))
	}
	for _, title := range []string{"Spec", "Status"} {
		part, _ := object.Object[strings.ToLower(title)].(map[string]any)
		if len(part) == 0 {
			continue
		}
		text, err := yaml.Marshal(part)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s:\n", title)
		for line := range strings.Lines(progress.CleanLines(string(text))) {
			fmt.Fprint(out, "  ", line)
		}
	}
	section(out, "Conditions", []string{"TYPE", "STATUS", "REASON", "AGE", "MESSAGE"}, conditioned.Status.Conditions, func(c metav1.Condition) []string {
		return []string{c.Type, string(c.Status), c.Reason, metatable.ConvertToHumanReadableDateType(c.LastTransitionTime), c.Message}
	})
	return nil
}

func section[T any](out io.Writer, title string, header []string, items []T, cells func(T) []string) {
	if len(items) == 0 {
		fmt.Fprintf(out, "%-11s <none>\n", title+":")
		return
	}
	fmt.Fprintf(out, "%s:\n", title)
	_ = printRows(out, "  ", header, items, cells) // out is a buffer.
}
