package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/trust"
	"github.com/muster/muster/internal/enroll"
)

func newAgentKubeconfig(env *environment) *cobra.Command {
	var (
		dataDir string
		ttl     time.Duration
	)
	cmd := &cobra.Command{
		Use: "kubeconfig", Short: "Print an administrator's kubeconfig on a control-plane host, without any manager", Args: cobra.NoArgs,
		Long: "Print an administrator's kubeconfig for the cluster whose control plane this host runs. It takes root, and needs neither\n" +
			"a manager nor the agent. Deleting the ServiceAccount kube-system/" + trust.RescueAccount + " ends every such kubeconfig.",
		Example: "  muster agent kubeconfig --ttl 1h > rescue.kubeconfig",
		PreRunE: flagsFromVariables,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if ttl < 10*time.Minute || ttl > 30*24*time.Hour {
				return usagef("--ttl must be from 10m to 720h")
			}
			node, err := agent.Held(dataDir)
			if errors.Is(err, fs.ErrPermission) {
				return fmt.Errorf("%w; run it with sudo", err)
			}
			if err != nil {
				return err
			}
			config, err := rescueKubeconfig(cmd.Context(), dataDir, node, ttl)
			if err == nil {
				_, err = env.Out.Write(config)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&dataDir, "data-dir", enroll.DataDir, "the agent's data directory")
	cmd.Flags().DurationVar(&ttl, "ttl", 24*time.Hour, "how long the kubeconfig works, from 10m to 720h")
	return cmd
}
