package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/cli/progress"
)

func appCommands(env *environment) []*cobra.Command {
	return []*cobra.Command{newScale(env), newRestart(env), newExport(env), newRotate(env)}
}

func newRestart(env *environment) *cobra.Command {
	var change change
	cmd := &cobra.Command{
		Use: "restart app NAME", Short: "Replace an App's pods, a few at a time", Args: cobra.RangeArgs(1, 2),
		Example: "  muster restart app greeter --wait",
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, name := kindAndName(args)
			if kind != "app" || name == "" {
				return usagef("name an App, as in: muster restart app greeter")
			}
			return change.run(cmd, env, "restarted", func(manager *client.Client, namespace string) (metav1.Object, error) {
				patch := fmt.Appendf(nil, `{"spec": {"restartedAt": %q}}`, time.Now().UTC().Format(time.RFC3339Nano))
				return manager.Apps(namespace).Patch(cmd.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
			})
		},
	}
	change.addFlags(cmd)
	return cmd
}

// kindAndName reads "TYPE NAME" or "TYPE/NAME", and returns the type in the singular.
func kindAndName(args []string) (kind, name string) {
	kind, name, _ = strings.Cut(strings.Join(args, "/"), "/")
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(kind), ".muster.dev"), "s"), name
}

// change is a command that edits one App or Cluster, and may wait for the outcome.
type change struct {
	wait    bool
	timeout time.Duration
}

func (c *change) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.wait, "wait", false, "wait until the change has rolled out")
	cmd.Flags().DurationVar(&c.timeout, "timeout", cmp.Or(c.timeout, 10*time.Minute), "how long --wait waits; 0 means no limit")
}

func (c *change) run(cmd *cobra.Command, env *environment, done string, edit func(manager *client.Client, namespace string) (metav1.Object, error)) error {
	if c.timeout < 0 {
		return usagef("--timeout must not be negative")
	}
	manager, namespace, err := env.clientAndNamespace()
	if err != nil {
		return err
	}
	edited, err := edit(manager, namespace)
	if err != nil {
		return err
	}
	_, isApp := edited.(*api.App)
	target := progress.TargetOf(edited, isApp)
	if _, err := fmt.Fprintf(env.Out, "%s.%s/%s %s\n", target.Kind(), api.Group, target.Name, done); err != nil || !c.wait {
		return err
	}
	return progress.Wait(cmd.Context(), manager, []progress.Target{target}, c.timeout, env.ErrOut)
}
