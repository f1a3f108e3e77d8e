package cli

import (
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/pki"
)

func newKubeconfig(env *environment) *cobra.Command {
	var ttl time.Duration
	cmd := &cobra.Command{
		Use: "kubeconfig CLUSTER", Short: "Print a short-lived administrator's kubeconfig for a cluster", Args: cobra.ExactArgs(1),
		Long: "Print a short-lived administrator's kubeconfig for a cluster. Its private key is made here and never sent.",
		Example: `  (umask 077; muster kubeconfig shop > shop.kubeconfig)
  kubectl --kubeconfig shop.kubeconfig get nodes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if ttl <= 0 {
				return usagef("--ttl must be positive, such as 8h")
			}
			manager, err := env.client()
			if err != nil {
				return err
			}
			namespace, err := env.namespace()
			if err != nil {
				return err
			}
			key := pki.NewKey()
			credential, err := manager.ClusterCredential(cmd.Context(), namespace, args[0],
				api.CredentialRequest{PublicKey: key.PublicPEM(), TTL: metav1.Duration{Duration: ttl}})
			if err != nil {
				return err
			}
			config, err := pki.Kubeconfig(args[0], credential.Server, credential.Authority, pki.Pair{Certificate: credential.Certificate, Key: key.PEM()})
			if err != nil {
				return err
			}
			_, err = env.Out.Write(config)
			return err
		},
	}
	cmd.Flags().DurationVar(&ttl, "ttl", 24*time.Hour, "how long the kubeconfig works")
	return cmd
}
