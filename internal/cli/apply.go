package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kubectl/pkg/cmd/apply"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/cli/progress"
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
		Long: `Create or update resources from files, directories, or with "-f -" standard input.

With --wait, show each host's progress and return once every Cluster and App in the input is Ready and has
rolled out this change. One that is stuck or late fails the command with the cause, and stays as applied.`,
		Example: `  muster apply -f examples/cluster.yaml --wait
  muster apply -f site/ --dry-run=server`,
		Run: func(cmd *cobra.Command, args []string) {
			var err error
			options, err = flags.ToOptions(newFactory(env), cmd, "muster", args)
			cmdutil.CheckErr(err)
			if options.OpenAPIV3Root != nil {
				options.OpenAPIV3Root = parsedOnce{Root: options.OpenAPIV3Root, specs: map[schema.GroupVersion]*spec3.OpenAPI{}}
			}
			cmdutil.CheckErr(options.Validate())
			cmdutil.CheckErr(options.Run())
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
