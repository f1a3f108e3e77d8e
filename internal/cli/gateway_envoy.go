package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/manager/xds"
	"github.com/muster/muster/internal/pki"
)

type envoyOptions struct {
	node, managers    string
	clusters, servers []string
	ttl               time.Duration
}

func newEnvoyBootstrap(env *environment) *cobra.Command {
	var o envoyOptions
	cmd := &cobra.Command{
		Use: "envoy-bootstrap", Short: "Print the configuration for an Envoy that fronts clusters or managers", Args: cobra.NoArgs,
		Long: "Print the configuration for an Envoy that fronts clusters or managers.\n" +
			"It holds a private key, which is made here and is good for reading xDS alone.",
		Example: `  (umask 077; muster gateway envoy-bootstrap --cluster shop > envoy.yaml)
  muster gateway envoy-bootstrap --cluster shop=192.0.2.10 --cluster bank/ledger=192.0.2.11 --managers 192.0.2.9:7443`,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.print(cmd.Context(), env) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.clusters, "cluster", nil, "listen for a cluster's ports, as [NAMESPACE/]NAME[=IP]; may be repeated")
	flags.StringVar(&o.managers, "managers", "", "listen for the managers, at IP:PORT")
	flags.StringSliceVar(&o.servers, "server", nil, "URL at which Envoy reaches a manager; may be repeated (default: the Muster config's)")
	flags.StringVar(&o.node, "node", "envoy", "the Envoy's name in the managers' logs")
	flags.DurationVar(&o.ttl, "ttl", pki.Year, "how long its certificate works")
	return cmd
}

func (o *envoyOptions) print(ctx context.Context, env *environment) error {
	namespace, err := env.namespace()
	if err != nil {
		return err
	}
	bootstrap, err := o.parse(namespace)
	if err != nil {
		return usageError{err}
	}
	config, err := env.restConfig()
	if err != nil {
		return err
	}
	if server, err := url.Parse(config.Host); err == nil && len(o.servers) == 0 {
		bootstrap.Servers = []string{net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))}
	}
	manager, err := client.New(config)
	if err != nil {
		return err
	}
	key := pki.NewKey()
	credential, err := manager.EnvoyCredential(ctx, api.CredentialRequest{PublicKey: key.PublicPEM(), TTL: metav1.Duration{Duration: o.ttl}})
	if err != nil {
		return fmt.Errorf("getting Envoy's certificate: %w", err)
	}
	bootstrap.Authority, bootstrap.Client = credential.Authority, pki.Pair{Certificate: credential.Certificate, Key: key.PEM()}
	content, err := bootstrap.YAML()
	if err != nil {
		return err
	}
	if len(o.clusters) == 0 && o.managers == "" {
		fmt.Fprintln(env.ErrOut, "Without --cluster or --managers, Envoy learns all backends and listens for none.")
	}
	_, err = env.Out.Write(content)
	return err
}

func (o *envoyOptions) parse(namespace string) (xds.Bootstrap, error) {
	clusters := slices.Clone(o.clusters)
	for i, cluster := range clusters {
		if !strings.Contains(cluster, "/") {
			clusters[i] = namespace + "/" + cluster
		}
	}
	selection, faults := xds.ParseSelection(clusters, o.managers)
	servers, err := managerAddresses(o.servers)
	faults = errors.Join(faults, err)
	if o.ttl <= 0 {
		faults = errors.Join(faults, errors.New("--ttl must be positive, such as 720h"))
	}
	if o.node == "" {
		faults = errors.Join(faults, errors.New("--node must not be empty"))
	}
	return xds.Bootstrap{Node: o.node, Selection: selection, Servers: servers}, faults
}
