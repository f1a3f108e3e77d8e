package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/cli/progress"
	"github.com/muster/muster/internal/export"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/text"
)

// exportTTL is how long the credential of an export works.
const exportTTL = 15 * time.Minute

func newExport(env *environment) *cobra.Command {
	var (
		output      string
		withSecrets bool
		withKeys    bool
		withEtcd    bool
	)
	cmd := &cobra.Command{
		Use: "export CLUSTER", Short: "Write what is deployed in a cluster to application.tar.gz", Args: cobra.ExactArgs(1),
		Long: `Write what is deployed in a cluster now as manifests, without status, generated fields and generated objects.
It reads the cluster's own API, so this machine must reach the cluster's endpoint. The contents of volumes are not exported.

With --pki, write the cluster's CAs and keys instead, in kubeadm's layout, to CLUSTER.tar.gz. That takes an administrator, and is audited.
With --etcd, that file gets a new snapshot of etcd. With both, it has all that it takes to run the cluster without Muster.`,
		Example: `  muster export shop --pki --etcd
  muster export shop
  tar xzf application.tar.gz
  for file in application/*.yaml; do kubectl apply --server-side -f "$file"; done`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if (withKeys || withEtcd) && !cmd.Flags().Changed("output") {
				output = args[0] + ".tar.gz"
			}
			if err := checkOutputFile(output); err != nil {
				return err
			}
			if withKeys || withEtcd {
				return exportCluster(cmd.Context(), env, args[0], output, withKeys, withEtcd)
			}
			config, err := tenantConfig(cmd.Context(), env, args[0])
			if err != nil {
				return err
			}
			application, err := export.Read(cmd.Context(), config, withSecrets)
			if err != nil {
				namespace, _ := env.namespace() // tenantConfig has read it.
				return fmt.Errorf("cluster %q cannot be read at %s: %s. See `muster describe cluster %[1]s -n %[4]s`", args[0], config.Host, progress.Clean(err.Error()), namespace)
			}
			done := fmt.Sprintf("wrote %d objects to %s", len(application.Objects), output)
			err = env.writeOutput(output, done, func(out io.Writer) error { return application.WriteArchive(out, time.Now()) })
			if application.SecretsLeftOut > 0 {
				fmt.Fprintf(env.ErrOut, "Secrets left out: %d. Add --include-secrets for them.\n", application.SecretsLeftOut)
			}
			if err == nil && len(application.Unreachable) > 0 {
				err = fmt.Errorf("the export lacks any objects of %s, whose servers do not answer. See `kubectl get apiservices`", progress.Clean(text.List(application.Unreachable)))
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "application.tar.gz", "the file to write, or - for standard output")
	cmd.Flags().BoolVar(&withSecrets, "include-secrets", false, "export Secrets too, unencrypted")
	cmd.Flags().BoolVar(&withKeys, "pki", false, "export the cluster's CAs and keys, in place of what is deployed")
	cmd.Flags().BoolVar(&withEtcd, "etcd", false, "export a snapshot of the cluster's etcd, in place of what is deployed")
	cmd.MarkFlagsMutuallyExclusive("pki", "include-secrets")
	cmd.MarkFlagsMutuallyExclusive("etcd", "include-secrets")
	return cmd
}

// tenantConfig reaches a cluster's own API with a key that never leaves memory.
func tenantConfig(ctx context.Context, env *environment, cluster string) (*rest.Config, error) {
	manager, namespace, err := env.clientAndNamespace()
	if err != nil {
		return nil, err
	}
	key := pki.NewKey()
	credential, err := manager.ClusterCredential(ctx, namespace, cluster, api.CredentialRequest{PublicKey: key.PublicPEM(), TTL: metav1.Duration{Duration: exportTTL}})
	if err != nil {
		return nil, err
	}
	return &rest.Config{
		Host: credential.Server, QPS: -1, Timeout: time.Minute, WarningHandler: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(credential.Authority), CertData: []byte(credential.Certificate), KeyData: []byte(key.PEM())},
	}, nil
}
