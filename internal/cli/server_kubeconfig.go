package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
)

func newServerKubeconfig(env *environment) *cobra.Command {
	var dataDir, server string
	cmd := &cobra.Command{
		Use: "kubeconfig", Short: "Print the administrator's Muster config from the manager on this machine", Args: cobra.NoArgs, PreRunE: flagsFromVariables,
		Example: "  muster server kubeconfig --server https://muster.example.com:32443 > admin.muster",
		RunE: func(*cobra.Command, []string) error {
			if parsed, err := url.Parse(server); server != "" && (err != nil || parsed.Scheme != "https" || parsed.Host == "") {
				return usagef("--server %q is not a URL like https://muster.example.com:32443 > admin.muster", server)
			}
			config, err := clientcmd.LoadFromFile(filepath.Join(dataDir, "admin.kubeconfig"))
			if err != nil {
				return fmt.Errorf("%w; a manager writes it once its store answers, so check --data-dir and the manager's log", err)
			}
			for _, cluster := range config.Clusters {
				cluster.Server = cmp.Or(server, cluster.Server)
			}
			content, err := clientcmd.Write(*config)
			if err == nil {
				_, err = env.Out.Write(content)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&dataDir, "data-dir", "/var/lib/muster/server", "the manager's directory")
	cmd.Flags().StringVar(&server, "server", "", "the URL to put in it, such as a front door's (default: the manager's own)")
	return cmd
}
