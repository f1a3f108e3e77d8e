package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/client"
)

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
