package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/pki"
)

// clusterAt is a Cluster's name, and the manager to ask about it.
type clusterAt struct {
	manager         *client.Client
	namespace, name string
}

func (e *environment) clusterAt(name string) (at clusterAt, err error) {
	at.name = name
	at.manager, at.namespace, err = e.clientAndNamespace()
	return at, err
}

type kubeconfigOptions struct {
	request    api.CredentialRequest
	list, exec bool
	// credential is set by a kubeconfig from --exec, and tells its cluster from another of that name.
	credential string
	output     string
	revoke     []string
	timeout    time.Duration
}

func newKubeconfig(env *environment) *cobra.Command {
	var o kubeconfigOptions
	cmd := &cobra.Command{
		Use: "kubeconfig CLUSTER", Short: "Print a short-lived kubeconfig for a cluster, or list or revoke them", Args: cobra.ExactArgs(1),
		Long: `Print a short-lived kubeconfig for a cluster. Its private key is made here and never sent, and it works with every manager down.
It is an administrator's unless --user or --group is given; it then has the rights that the cluster's role bindings give those names.
A revoked one is refused whatever is bound to them.
With --exec it holds no secret and does not expire: it has muster fetch short-lived certificates in your own name and groups.`,
		Example: `  muster kubeconfig shop > shop.kubeconfig
  muster kubeconfig shop --user alice --group developers --ttl 8h > alice.kubeconfig
  muster kubeconfig shop --exec > shop.kubeconfig
  muster kubeconfig shop --list
  muster kubeconfig shop --revoke k3v7qz2dw4
  muster kubeconfig shop --revoke all --user alice`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.check(cmd); err != nil {
				return err
			}
			at, err := env.clusterAt(args[0])
			var ttl time.Duration
			if cmd.Flags().Changed("ttl") {
				ttl = o.request.TTL.Duration
			}
			switch {
			case err != nil:
				return err
			case o.exec:
				return printExecKubeconfig(cmd.Context(), env, at, ttl)
			case o.credential != "":
				return printCertificate(cmd.Context(), env, at, o.credential, ttl)
			case o.list:
				return listKubeconfigs(cmd.Context(), env, at, o.output)
			case len(o.revoke) > 0:
				return o.revokeKubeconfigs(cmd.Context(), env, at)
			}
			return printKubeconfig(cmd.Context(), env, at, o.request)
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&o.request.TTL.Duration, "ttl", 24*time.Hour, "how long the kubeconfig works, up to 8760h; with --exec, each certificate: by default 15m, from 5m to 1h")
	flags.StringVar(&o.request.User, "user", "", "the user that the cluster sees; no name may start with system:")
	flags.StringArrayVar(&o.request.Groups, "group", nil, "a group that the user is in; may be repeated. muster:admins has every right")
	flags.BoolVar(&o.list, "list", false, "list the kubeconfigs that have not expired")
	flags.StringVarP(&o.output, "output", "o", "", "with --list: json, in place of a table")
	flags.StringSliceVar(&o.revoke, "revoke", nil, "revoke those with these IDs; or all, which --user narrows; or old, for those that a rotation waits for")
	flags.DurationVar(&o.timeout, "timeout", 2*time.Minute, "with --revoke: how long to wait until every API server refuses them")
	flags.BoolVar(&o.exec, "exec", false, "print one without a secret, which fetches certificates in your own name")
	flags.StringVar(&o.credential, "credential", "", "print a certificate, for such a kubeconfig")
	_ = flags.MarkHidden("credential")
	for _, other := range []string{"user", "group", "list", "revoke"} {
		cmd.MarkFlagsMutuallyExclusive("exec", other)
	}
	for _, other := range []string{"ttl", "group", "list"} {
		cmd.MarkFlagsMutuallyExclusive("revoke", other)
	}
	for _, other := range []string{"ttl", "group", "user"} {
		cmd.MarkFlagsMutuallyExclusive("list", other)
	}
	return cmd
}

// check refuses empty values, which an unset shell variable would otherwise turn into an administrator's kubeconfig.
func (o *kubeconfigOptions) check(cmd *cobra.Command) error {
	switch given := cmd.Flags().Changed; {
	case o.request.TTL.Duration <= 0:
		return usagef("--ttl must be positive, such as 8h")
	case given("user") && o.request.User == "":
		return usagef("--user must not be empty")
	case given("revoke") && len(o.revoke) == 0:
		return usagef("--revoke needs an ID, all or old; --list shows the IDs")
	case len(o.revoke) > 0 && given("user") && !o.revokes("all"):
		return usagef("--user narrows only --revoke all")
	case o.output != "" && (o.output != "json" || !o.list):
		return usagef("--output must be json, and goes with --list")
	}
	return nil
}

func printKubeconfig(ctx context.Context, env *environment, at clusterAt, request api.CredentialRequest) error {
	key := pki.NewKey()
	request.PublicKey = key.PublicPEM()
	credential, err := at.manager.ClusterCredential(ctx, at.namespace, at.name, request)
	if err != nil {
		return err
	}
	config, err := pki.Kubeconfig(at.name, credential.Server, credential.Authority, pki.Pair{Certificate: credential.Certificate, Key: key.PEM()})
	if err != nil {
		return err
	}
	if _, err := env.Out.Write(config); err != nil {
		return err
	}
	fmt.Fprintf(env.ErrOut, "The kubeconfig %s expires at %s.\n", credential.ID, credential.Expires.Format(time.RFC3339))
	return nil
}
