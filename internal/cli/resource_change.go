package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/cli/progress"
)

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
