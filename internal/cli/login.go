package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	clientauthenticationv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/login"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/text"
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
manager's kubeconfig, and makes it the current one. The session is kept in ~/.muster/logins, and renews itself.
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
	flags.BoolVar(&o.credential, "credential", false, "print the session's token, for the kubeconfig")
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

// site returns a way to a manager that has no credentials. What the command line does not say comes from the current context, if that is the same site's.
func (o *loginOptions) site(ctx context.Context, env *environment, args []string) (*rest.Config, error) {
	site := &rest.Config{}
	known, err := env.restConfig()
	if err == nil {
		err = rest.LoadTLSFiles(known)
	}
	if len(args) == 0 && err != nil {
		return nil, usagef("name the site's URL, as in: muster login https://muster.example.com:7443. Anyone who uses the site can print the whole command with `muster login --invite`")
	} else if len(args) == 0 {
		site.Host = known.Host
	} else if site.Host = strings.TrimSuffix(args[0], "/"); !strings.Contains(site.Host, "://") {
		site.Host = "https://" + site.Host
	}
	if err == nil && known.Host == site.Host {
		site.CAData, site.ServerName = known.CAData, known.ServerName
	}
	parsed, err := url.Parse(site.Host)
	switch {
	case err != nil || parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil:
		return nil, usagef("the site's URL must be like https://muster.example.com:7443")
	case o.authorityFile != "":
		if site.CAData, err = os.ReadFile(o.authorityFile); err == nil && len(pki.ParseBundle(string(site.CAData))) == 0 {
			err = fmt.Errorf("%s holds no certificate in PEM", o.authorityFile)
		}
	case o.fingerprint != "":
		site.CAData, err = pinnedAuthority(ctx, parsed, o.fingerprint)
	}
	return site, err
}

// pinnedAuthority takes the site's CA from a manager's own chain.
func pinnedAuthority(ctx context.Context, site *url.URL, fingerprint string) (authority []byte, err error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 30 * time.Second}, Config: &tls.Config{
		InsecureSkipVerify: true, // The fingerprint is verified in its place.
		VerifyConnection: func(state tls.ConnectionState) error {
			pinned, err := pki.VerifyPinned(state.PeerCertificates, fingerprint, site.Hostname())
			if err == nil {
				authority = []byte(pki.CertificatePEM(pinned))
			}
			return err
		},
	}}
	connection, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(site.Hostname(), cmp.Or(site.Port(), "443")))
	if errors.Is(err, pki.ErrNotPinned) {
		return nil, fmt.Errorf("the CA of %s has another fingerprint. Ask for a new command from `muster login --invite`", site)
	} else if err != nil {
		return nil, err
	}
	return authority, connection.Close()
}

func howToSignIn(ctx context.Context, site *rest.Config) (api.Login, error) {
	manager, err := client.New(site)
	if err != nil {
		return api.Login{}, err
	}
	howTo, err := manager.Login(ctx)
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		err = fmt.Errorf("%s has a CA that is not known here. Give --certificate-authority, or ask one of its users for the command that `muster login --invite` prints", site.Host)
	}
	return howTo, err
}

func printInvitation(ctx context.Context, env *environment, site *rest.Config) error {
	if _, err := howToSignIn(ctx, site); err != nil {
		return err
	}
	command := "muster login " + site.Host
	if authorities := pki.ParseBundle(string(site.CAData)); len(authorities) > 0 {
		command += " --ca-fingerprint " + pki.Fingerprint(authorities[0])
	}
	_, err := fmt.Fprintln(env.Out, command)
	return err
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
			browser.Stdout, browser.Stderr = io.Discard, io.Discard
			go func() { _ = browser.OpenURL(url) }()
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

// checkConfigIsPersonal keeps a login out of a manager's admin.kubeconfig, which scripts use and the manager rewrites.
func checkConfigIsPersonal(env *environment) error {
	path := env.configPath()
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	if filepath.Base(path) == "admin.kubeconfig" {
		return usagef("%s is a manager's own file, and a login would change whom its other users act as. "+
			"Run `muster login --invite`, and then the command that it prints with another --config", path)
	}
	return nil
}

func whoAmI(ctx context.Context, config *rest.Config) (authenticationv1.UserInfo, error) {
	reviews, err := authenticationclient.NewForConfig(config)
	if err != nil {
		return authenticationv1.UserInfo{}, err
	}
	review, err := reviews.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	return review.Status.UserInfo, err
}

// addContext leaves the kubeconfig's other contexts and their credentials as they are.
func addContext(env *environment, site *rest.Config, who authenticationv1.UserInfo) error {
	path := env.configPath()
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	config, err := clientcmd.LoadFromFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		config, err = clientcmdapi.NewConfig(), os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	name, former := "login@"+strings.TrimPrefix(site.Host, "https://"), config.CurrentContext
	own := slices.DeleteFunc(slices.Concat(who.Extra[api.ExtraOwns], who.Extra[api.ExtraViews]), func(namespace string) bool { return namespace == "*" })
	namespace := cmp.Or(*env.kube.Namespace, cmp.Or(config.Contexts[name], &clientcmdapi.Context{}).Namespace)
	if *env.kube.Namespace == "" && len(own) > 0 && !slices.Contains(own, namespace) {
		namespace = own[0]
	}
	config.Clusters[name] = &clientcmdapi.Cluster{Server: site.Host, CertificateAuthorityData: site.CAData, TLSServerName: site.ServerName}
	config.AuthInfos[name] = &clientcmdapi.AuthInfo{Exec: runMuster("login", site.Host, "--credential")}
	config.Contexts[name], config.CurrentContext = &clientcmdapi.Context{Cluster: name, AuthInfo: name, Namespace: namespace}, name
	content, err := clientcmd.Write(*config)
	if err == nil {
		err = durable.Rewrite(path, content, 0o600)
	}
	if err != nil {
		return err
	}
	role := strings.Join(who.Extra[api.ExtraRole], "")
	if len(own) > 0 {
		role += " of " + text.List(own)
	}
	fmt.Fprintf(env.Out, "Signed in as %s, %s. That is the current context of %s.\n", who.Username, role, path)
	if former != "" && former != name {
		fmt.Fprintf(env.Out, "The one before it is still there, for --context %s.\n", former)
	}
	return nil
}

// runMuster has a kubeconfig get its credentials from this program: by its name if the PATH has it, which outlasts an upgrade.
func runMuster(args ...string) *clientcmdapi.ExecConfig {
	command := "muster"
	if _, err := exec.LookPath(command); err != nil {
		command, _ = os.Executable()
	}
	return &clientcmdapi.ExecConfig{
		APIVersion: clientauthenticationv1.SchemeGroupVersion.String(), Command: command, Args: args, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		InstallHint: "This kubeconfig needs muster on the PATH.",
	}
}

func printIDToken(ctx context.Context, env *environment, server string) error {
	keep, err := login.KeepFor(server)
	if err != nil {
		return err
	}
	session, err := keep.Session(ctx)
	if err != nil {
		return err
	}
	return printCredential(env, clientauthenticationv1.ExecCredentialStatus{Token: session.IDToken}, session.Expires)
}

// printCredential has the client ask again a little before the end.
func printCredential(env *environment, status clientauthenticationv1.ExecCredentialStatus, expires time.Time) error {
	status.ExpirationTimestamp = new(metav1.NewTime(expires.Add(-10 * time.Second)))
	return json.NewEncoder(env.Out).Encode(clientauthenticationv1.ExecCredential{
		TypeMeta: metav1.TypeMeta{APIVersion: clientauthenticationv1.SchemeGroupVersion.String(), Kind: "ExecCredential"}, Status: &status,
	})
}
