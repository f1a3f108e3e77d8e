package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/pki"
)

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
