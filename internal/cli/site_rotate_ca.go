package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/cli/progress"
)

type siteCAOptions struct {
	finish, force, status, wait bool
	timeout                     time.Duration
}

func newRotateSiteCA(env *environment) *cobra.Command {
	var o siteCAOptions
	cmd := &cobra.Command{
		Use: "site-ca", Short: "Replace the CA that managers, agents and administrators trust each other by", Args: cobra.NoArgs,
		Long: `Replace the site's CA. The old key is dropped at once, and agents get new keys and certificates. The managers do the work,
so it goes on without this command, and running it again meanwhile only follows it.

The old CA's certificates work until --finish. Before that, replace the copies of admin.kubeconfig and Envoys' configurations.
The Muster config that starts the rotation gets its new certificate from this command.`,
		Example: `  muster rotate site-ca
  muster rotate site-ca --finish
  muster rotate site-ca --status`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.status && (o.finish || o.force) {
				return usagef("--status changes nothing; leave out --finish and --force")
			}
			return o.run(cmd.Context(), env)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.finish, "finish", false, "end the old CA's certificates, as soon as no agent or Envoy needs them")
	flags.BoolVar(&o.force, "force", false, "start though a front door is too old to follow; with --finish, wait for nothing")
	flags.BoolVar(&o.status, "status", false, "only show the CA, and what a rotation waits for")
	flags.BoolVar(&o.wait, "wait", true, "follow the rotation until it is done, or waits for --finish")
	flags.DurationVar(&o.timeout, "timeout", 0, "how long to follow it; 0 means no limit")
	return cmd
}

func (o siteCAOptions) run(ctx context.Context, env *environment) error {
	site, err := env.client()
	switch {
	case err != nil || o.status:
	case o.finish:
		err = site.FinishSiteCA(ctx, o.force)
	default:
		site, err = env.reissue(ctx, api.SiteRotationRequest{Force: o.force}, (*client.Client).RotateSiteCA)
	}
	if err != nil {
		return err
	}
	if o.wait && !o.status {
		err := follow(ctx, env, o.timeout, func(ctx context.Context) (string, bool, error) {
			ca, err := site.SiteCA(ctx)
			over := ca.Step == "" || ca.Step == api.SiteCAWaitingForClients && !o.finish
			return strings.TrimSuffix(fmt.Sprintf("%s: waiting for %s", ca.Step, strings.Join(ca.WaitingFor, "; and for ")), ": waiting for "), over, err
		})
		if err != nil {
			return fmt.Errorf("%w. The rotation goes on; `muster rotate site-ca --status` shows it", err)
		}
	}
	ca, err := site.SiteCA(ctx)
	if err != nil {
		return err
	}
	report := fmt.Sprintf("The site's CA is %s, and expires on %s.\n", ca.Fingerprint, ca.Expires.UTC().Format(time.DateOnly))
	if ca.Step == "" {
		report += "No other CA's certificates are admitted.\n"
	} else {
		report += fmt.Sprintf("The old CA's certificates are still admitted. The rotation is at %s.\n", ca.Step)
	}
	for _, wait := range ca.WaitingFor {
		report += "It waits for " + progress.Clean(wait) + ".\n"
	}
	_, err = fmt.Fprint(env.Out, report)
	return err
}

func newRotateEnvoy(env *environment) *cobra.Command {
	return &cobra.Command{
		Use: "envoy", Short: "End every Envoy's certificate", Args: cobra.NoArgs,
		Long: `End every certificate from "muster gateway envoy-bootstrap", and the streams that are open under them.
An Envoy keeps serving what it last heard. Restart each with a new configuration.`,
		Example: "  muster rotate envoy",
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, _ []string) error {
			if err := manager.RevokeEnvoyCertificates(ctx); err != nil {
				return err
			}
			fmt.Fprintln(env.ErrOut, "Restart each Envoy with a new configuration from `muster gateway envoy-bootstrap`.")
			_, err := fmt.Fprintln(env.Out, "Envoys' certificates revoked")
			return err
		}),
	}
}
