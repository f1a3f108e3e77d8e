package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/kubectl/pkg/cmd/apply"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/cli/progress"
	"github.com/muster/muster/internal/manifest"
)

func newApply(env *environment) *cobra.Command {
	flags := apply.NewApplyFlags(env.IOStreams)
	// kubectl's --force answers a refused change by deleting the object, which for a Cluster would wipe its hosts.
	flags.DeleteFlags.Force, flags.DeleteFlags.GracePeriod, flags.DeleteFlags.Timeout, flags.DeleteFlags.Wait = nil, nil, nil, nil
	var (
		options *apply.ApplyOptions
		wait    bool
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use: "apply -f FILE", Short: "Create or update resources from files", Args: cobra.NoArgs,
		Long: `Create or update resources from files, directories, or with "-f -" standard input. Nothing is applied if any
of the input is ambiguous or of the wrong type: a key or an object that comes twice, a worker group without a count.

With --wait, show each host's progress and return once every Cluster and App in the input is Ready and has
rolled out this change, and every ClusterTemplate has passed its waves. One that is stuck or late fails the command
with the cause, and stays as applied. With --dry-run=server, show how each ClusterTemplate would roll out.`,
		Example: `  muster apply -f examples/cluster.yaml --wait
  muster apply -f site/ --dry-run=server`,
		Run: func(cmd *cobra.Command, args []string) {
			var err error
			clients := newFactory(env)
			options, err = flags.ToOptions(clients, cmd, "muster", args)
			cmdutil.CheckErr(err)
			if options.OpenAPIV3Root != nil {
				options.OpenAPIV3Root = newParsedOnce(options.OpenAPIV3Root)
			}
			cmdutil.CheckErr(options.Validate())
			if cmd.Flags().Changed("filename") && !cmd.Flags().Changed("kustomize") {
				cmdutil.CheckErr(loadForApply(cmd, env, options))
			}
			cmdutil.CheckErr(applyInSeries(options, clients.heedsOrder.Load))
		},
	}
	flags.AddFlags(cmd)
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until every Cluster and App in the input is Ready and rolled out")
	cmd.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "how long --wait waits; 0 means no limit")

	send := fromKubectl(env, cmd, "all", "applyset", "cascade", "openapi-patch", "prune", "prune-allowlist", "subresource").RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if timeout < 0 {
			return usagef("--timeout must not be negative")
		}
		if err := send(cmd, args); err != nil {
			return err
		}
		if options.DryRunStrategy == cmdutil.DryRunServer && outputFormat(cmd) == "" {
			return printSchedules(cmd.Context(), env, options)
		}
		if !wait || options.DryRunStrategy != cmdutil.DryRunNone {
			return nil
		}
		return waitForApplied(cmd.Context(), env, options, timeout)
	}
	return cmd
}

// loadForApply gives kubectl the input, once all of it has been read and found to mean one thing.
func loadForApply(cmd *cobra.Command, env *environment, options *apply.ApplyOptions) error {
	objects, err := loadObjects(cmd, env, options.Builder.LabelSelectorParam(options.Selector), options.Mapper, options.Namespace, options.EnforceNamespace)
	options.SetObjects(objects)
	return err
}

func loadObjects(cmd *cobra.Command, env *environment, builder *resource.Builder, mapper meta.RESTMapper, namespace string, enforced bool) ([]*resource.Info, error) {
	documents, err := readManifests(cmd, env)
	if err == nil {
		err = manifest.Check(documents, namespace, func(d manifest.Document) bool {
			mapping, err := mapper.RESTMapping(d.GroupVersionKind().GroupKind())
			return err != nil || mapping.Scope.Name() == meta.RESTScopeNameNamespace
		})
	}
	if err != nil {
		return nil, fmt.Errorf("%sNothing was applied", progress.CleanLines(err.Error()))
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("no objects passed to %s: %s has none", cmd.Name(), strings.Join(filenames(cmd).GetSlice(), ", "))
	}
	builder.Unstructured().ContinueOnError().NamespaceParam(namespace).DefaultNamespace().Flatten()
	if enforced {
		builder.RequireNamespace()
	}
	for _, document := range documents {
		builder.Stream(bytes.NewReader(document.JSON), document.File)
	}
	return builder.Do().Infos()
}

func waitForApplied(ctx context.Context, env *environment, options *apply.ApplyOptions, timeout time.Duration) error {
	applied, err := options.GetObjects()
	if err != nil {
		return err
	}
	var targets []progress.Target
	for _, info := range applied {
		isApp := info.Mapping.GroupVersionKind == api.GroupVersion.WithKind("App")
		if !isApp && info.Mapping.GroupVersionKind != api.GroupVersion.WithKind("Cluster") {
			continue
		}
		stored, err := meta.Accessor(info.Object)
		if err != nil {
			return err
		}
		targets = append(targets, progress.TargetOf(stored, isApp))
	}
	manager, err := env.client()
	if err != nil {
		return err
	}
	templates, err := appliedTemplates(options)
	began := time.Now()
	left := func() time.Duration {
		return min(timeout, max(timeout-time.Since(began).Truncate(time.Second), time.Second))
	}
	for _, template := range templates {
		if err == nil {
			err = followRollout(ctx, manager, template.Name, left(), env.ErrOut)
		}
	}
	if err != nil {
		return err
	}
	return progress.Wait(ctx, manager, targets, left(), env.ErrOut)
}

func appliedTemplates(options *apply.ApplyOptions) (templates []*api.ClusterTemplate, err error) {
	applied, err := options.GetObjects()
	for _, info := range applied {
		if object, is := info.Object.(*unstructured.Unstructured); is && info.Mapping.GroupVersionKind == api.GroupVersion.WithKind("ClusterTemplate") {
			templates = append(templates, &api.ClusterTemplate{})
			err = cmp.Or(err, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, templates[len(templates)-1]))
		}
	}
	return templates, err
}

// printSchedules shows how the templates of a dry run would roll out.
func printSchedules(ctx context.Context, env *environment, options *apply.ApplyOptions) error {
	templates, err := appliedTemplates(options)
	if err != nil || len(templates) == 0 {
		return err
	}
	manager, err := env.client()
	if err != nil {
		return err
	}
	for _, template := range templates {
		schedule, err := manager.ScheduleOf(ctx, template)
		if err != nil {
			return err
		}
		if len(schedule.Steps) > 0 {
			fmt.Fprintf(env.Out, "\nRevision %d of template %s would reach its clusters so:\n", schedule.Revision, template.Name)
		}
		if err := printSteps(env.Out, schedule.Steps); err != nil {
			return err
		}
		for _, note := range schedule.Notes {
			fmt.Fprintf(env.ErrOut, "Note: %s.\n", note)
		}
	}
	return nil
}
