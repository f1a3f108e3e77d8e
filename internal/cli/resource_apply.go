package cli

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/spec3"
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
rolled out this change. One that is stuck or late fails the command with the cause, and stays as applied.`,
		Example: `  muster apply -f examples/cluster.yaml --wait
  muster apply -f site/ --dry-run=server`,
		Run: func(cmd *cobra.Command, args []string) {
			var err error
			clients := newFactory(env)
			options, err = flags.ToOptions(clients, cmd, "muster", args)
			cmdutil.CheckErr(err)
			if options.OpenAPIV3Root != nil {
				options.OpenAPIV3Root = &parsedOnce{Root: options.OpenAPIV3Root, specs: map[schema.GroupVersion]*spec3.OpenAPI{}}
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
		if err := send(cmd, args); err != nil || !wait || options.DryRunStrategy != cmdutil.DryRunNone {
			return err
		}
		return waitForApplied(cmd.Context(), env, options, timeout)
	}
	return cmd
}

// loadForApply gives kubectl the input, once all of it has been read and found to mean one thing.
func loadForApply(cmd *cobra.Command, env *environment, options *apply.ApplyOptions) error {
	documents, err := readManifests(cmd, env)
	if err == nil {
		err = manifest.Check(documents, options.Namespace, func(d manifest.Document) bool {
			mapping, err := options.Mapper.RESTMapping(d.GroupVersionKind().GroupKind())
			return err != nil || mapping.Scope.Name() == meta.RESTScopeNameNamespace
		})
	}
	if err != nil {
		return fmt.Errorf("%sNothing was applied", progress.CleanLines(err.Error()))
	}
	if len(documents) == 0 {
		return fmt.Errorf("no objects passed to apply: %s has none", strings.Join(filenames(cmd).GetSlice(), ", "))
	}
	builder := options.Builder.Unstructured().ContinueOnError().NamespaceParam(options.Namespace).DefaultNamespace().LabelSelectorParam(options.Selector).Flatten()
	if options.EnforceNamespace {
		builder.RequireNamespace()
	}
	for _, document := range documents {
		builder.Stream(bytes.NewReader(document.JSON), document.File)
	}
	objects, err := builder.Do().Infos()
	options.SetObjects(objects)
	return err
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
	return progress.Wait(ctx, manager, targets, timeout, env.ErrOut)
}
