package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/login"
)

type loginOptions struct {
	authorityFile, fingerprint string
	device, invite, credential bool
	port                       int
	timeout                    time.Duration
}

func newLogin(env *environment) *cobra.Command {
	var o loginOptions
	cmd := &cobra.Command{
		Use: "login [URL]", Short: "Sign in to a site through its OIDC issuer", Args: cobra.MaximumNArgs(1),
		Long: `Sign in to a site through its OIDC issuer, in a browser or with a device code. That adds a context without a secret to the
Muster config, and makes it the current one. The session is kept in ~/.muster/logins, and renews itself.
Without a URL, it signs in to the site of the current context. With --invite, it prints the command with which others can.`,
		Example: `  muster login https://muster.example.com:7443 --certificate-authority site-ca.crt
  muster login --device
  muster login --invite`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if o.credential && len(args) == 1 {
				return printIDToken(ctx, env, args[0])
			}
			site, err := o.site(ctx, env, args)
			if err != nil {
				return err
			}
			if o.invite {
				return printInvitation(ctx, env, site)
			}
			return o.signIn(ctx, env, site)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.authorityFile, "certificate-authority", "", "a file with the site's CA")
	flags.StringVar(&o.fingerprint, "ca-fingerprint", "", "the fingerprint of the site's CA, as --invite prints it")
	flags.BoolVar(&o.device, "device", false, "sign in with a code on another device, where this one has no browser")
	flags.IntVar(&o.port, "port", 0, "the port of 127.0.0.1 that the browser comes back to, for an issuer that allows only one")
	flags.BoolVar(&o.invite, "invite", false, "print the command with which others sign in to this site")
	flags.DurationVar(&o.timeout, "timeout", 10*time.Minute, "how long to wait for the sign-in")
	flags.BoolVar(&o.credential, "credential", false, "print the session's token, for the Muster config")
	_ = flags.MarkHidden("credential")
	cmd.MarkFlagsMutuallyExclusive("certificate-authority", "ca-fingerprint")
	cmd.MarkFlagsMutuallyExclusive("device", "port", "invite")
	return cmd
}

func newLogout(env *environment) *cobra.Command {
	return &cobra.Command{
		Use: "logout", Short: "Forget the sign-in to the current context's site, and its clusters' certificates", Example: "  muster logout", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := env.restConfig()
			if err != nil {
				return err
			}
			keep, err := login.KeepFor(config.Host)
			if err != nil {
				return err
			}
			had, err := keep.End(cmd.Context())
			if err == nil && had {
				fmt.Fprintf(env.Out, "Signed out of %s.\n", config.Host)
			} else if err == nil {
				fmt.Fprintf(env.Out, "You were not signed in to %s.\n", config.Host)
			}
			return err
		},
	}
}

func (o *loginOptions) signIn(ctx context.Context, env *environment, site *rest.Config) error {
	ctx, cancel := context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("nobody has signed in within %s; try again, or with --device where this machine has no browser", o.timeout))
	defer cancel()
	howTo, err := howToSignIn(ctx, site)
	if err != nil {
		return err
	}
	keep, err := login.KeepFor(site.Host)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkConfigIsPersonal(env), keep.CheckClient(howTo, site.CAData)); err != nil {
		return err
	}
	issuer, err := login.Discover(ctx, howTo)
	if err != nil {
		return err
	}
	var session *login.Session
	if o.device {
		session, err = issuer.ByDevice(ctx, func(url, code string) {
			fmt.Fprintf(env.ErrOut, "On any device, open %s and confirm the code %s\n", url, code)
		})
	} else {
		session, err = issuer.ByBrowser(ctx, o.port, func(url string) {
			fmt.Fprintf(env.ErrOut, "Sign in with the browser. If none opens, go to %s\n", url)
			go openBrowser(url)
		})
	}
	if err != nil {
		return err
	}
	signedIn := rest.CopyConfig(site)
	signedIn.BearerToken = session.IDToken
	who, err := whoAmI(ctx, signedIn)
	if err != nil {
		return err
	}
	session.Server, session.ServerAuthority = site.Host, site.CAData
	if err := keep.Begin(ctx, session); err != nil {
		return err
	}
	return addContext(env, site, who)
}

func whoAmI(ctx context.Context, config *rest.Config) (authenticationv1.UserInfo, error) {
	reviews, err := authenticationclient.NewForConfig(config)
	if err != nil {
		return authenticationv1.UserInfo{}, err
	}
	review, err := reviews.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	return review.Status.UserInfo, err
}
