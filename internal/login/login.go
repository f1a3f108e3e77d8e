// Package login signs a person in at a site's OpenID Connect issuer, by browser or by device code, and keeps the session on their own disk.
package login

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/muster/muster/api"
)

// Issuer is a site's, as its discovery document describes it.
type Issuer struct {
	site     api.Login
	config   oauth2.Config
	client   *http.Client
	verifier *oidc.IDTokenVerifier
}

// Discover reads the issuer's discovery document.
func Discover(ctx context.Context, site api.Login) (*Issuer, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if site.Authorities != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(site.Authorities))
	}
	i := &Issuer{site: site, client: &http.Client{Transport: transport, Timeout: 30 * time.Second}}
	provider, err := oidc.NewProvider(i.using(ctx), site.Issuer)
	if err != nil {
		return nil, fmt.Errorf("the site's issuer %s cannot be reached from here: %w", site.Issuer, err)
	}
	i.config = oauth2.Config{ClientID: site.ClientID, Endpoint: provider.Endpoint(), Scopes: site.Scopes}
	i.config.Endpoint.AuthStyle, i.verifier = oauth2.AuthStyleInParams, provider.Verifier(&oidc.Config{ClientID: site.ClientID})
	for _, url := range []string{i.config.Endpoint.AuthURL, i.config.Endpoint.TokenURL, i.config.Endpoint.DeviceAuthURL} {
		if url != "" && !strings.HasPrefix(url, "https://") {
			return nil, fmt.Errorf("the issuer names the endpoint %.200q, which is not https; have its operator correct that", url)
		}
	}
	if len(site.Scopes) == 0 {
		var offered struct {
			Scopes []string `json:"scopes_supported"`
		}
		_ = provider.Claims(&offered) // It has been decoded once already.
		i.config.Scopes = slices.DeleteFunc([]string{oidc.ScopeOfflineAccess, "profile", "email", "groups"}, func(scope string) bool {
			return len(offered.Scopes) > 0 && !slices.Contains(offered.Scopes, scope)
		})
	}
	if !slices.Contains(i.config.Scopes, oidc.ScopeOpenID) {
		i.config.Scopes = append([]string{oidc.ScopeOpenID}, i.config.Scopes...)
	}
	return i, nil
}

func (i *Issuer) using(ctx context.Context) context.Context { return oidc.ClientContext(ctx, i.client) }

// ByBrowser has the issuer send the browser back to a port of the loopback address; with 0, to any. It calls open with the page to begin at.
func (i *Issuer) ByBrowser(ctx context.Context, port int, open func(url string)) (*Session, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --port, or sign in with --device", err)
	}
	config, state, nonce, verifier := i.config, rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	config.RedirectURL = "http://" + listener.Addr().String() + "/callback"
	type outcome struct {
		session *Session
		err     error
	}
	done := make(chan outcome, 1)
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if r.URL.Path != "/callback" || query.Get("state") != state {
			http.Error(w, "This is not the sign-in that muster login has begun.", http.StatusNotFound)
			return
		}
		var o outcome
		if refusal := query.Get("error"); refusal != "" {
			o.err = fmt.Errorf("the issuer refused: %.100s %.300s", refusal, query.Get("error_description"))
		} else if token, err := config.Exchange(i.using(ctx), query.Get("code"), oauth2.VerifierOption(verifier)); err != nil {
			o.err = explain(err)
		} else {
			o.session, o.err = i.sessionOf(ctx, token, nonce)
		}
		if o.err != nil {
			http.Error(w, "The sign-in has failed. The terminal says why.", http.StatusForbidden)
		} else {
			_, _ = io.WriteString(w, "You are signed in. Go back to the terminal.\n")
		}
		select {
		case done <- o:
		default:
		}
	})}
	go func() { _ = server.Serve(listener) }()
	defer func() {
		// The browser gets its answer, but a connection that it holds in reserve is not waited for.
		grace, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _ = server.Shutdown(grace), server.Close()
	}()
	open(config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), oidc.Nonce(nonce)))
	select {
	case o := <-done:
		return o.session, o.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// ByDevice calls show with a page that may be opened anywhere, and the code to enter there.
func (i *Issuer) ByDevice(ctx context.Context, show func(url, code string)) (*Session, error) {
	if i.config.Endpoint.DeviceAuthURL == "" {
		return nil, errors.New("the site's issuer has no device codes; sign in without --device")
	}
	verifier := oauth2.GenerateVerifier()
	device, err := i.config.DeviceAuth(i.using(ctx), oauth2.S256ChallengeOption(verifier))
	if err != nil {
		return nil, explain(err)
	}
	show(cmp.Or(device.VerificationURIComplete, device.VerificationURI), device.UserCode)
	token, err := i.config.DeviceAccessToken(i.using(ctx), device, oauth2.VerifierOption(verifier))
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), explain(err))
	}
	return i.sessionOf(ctx, token, "")
}

// explain leaves out the body of an answer, which may hold a token.
func explain(err error) error {
	if refusal, is := errors.AsType[*oauth2.RetrieveError](err); is {
		return fmt.Errorf("the issuer refused: %s", strings.TrimSpace(fmt.Sprintf("%.100s %.300s", cmp.Or(refusal.ErrorCode, refusal.Response.Status), refusal.ErrorDescription)))
	}
	return err
}

func (i *Issuer) sessionOf(ctx context.Context, token *oauth2.Token, nonce string) (*Session, error) {
	raw, _ := token.Extra("id_token").(string)
	if raw == "" {
		return nil, errors.New("the issuer gave no ID token; its client must be allowed the scope openid")
	}
	verified, err := i.verifier.Verify(i.using(ctx), raw)
	if err != nil {
		return nil, fmt.Errorf("the issuer's ID token: %w", err)
	}
	if nonce != "" && verified.Nonce != nonce {
		return nil, errors.New("the issuer's ID token is for another sign-in")
	}
	return &Session{Site: i.site, IDToken: raw, RefreshToken: token.RefreshToken, Expires: verified.Expiry}, nil
}
