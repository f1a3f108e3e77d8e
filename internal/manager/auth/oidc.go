package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"gopkg.in/go-jose/go-jose.v2/jwt"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/plugin/pkg/authenticator/token/oidc"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/pki"
)

// OIDC names an OpenID Connect issuer whose ID tokens are accepted. Without an IssuerURL there is none.
type OIDC struct {
	IssuerURL, ClientID string
	// CAFile holds the CAs of the issuer's certificate; by default they are the system's.
	CAFile string
	// Scopes, if set, are those that `muster login` asks for.
	Scopes []string
	// UsernameClaim is sub by default, and GroupsClaim is groups.
	UsernameClaim, GroupsClaim string
	AdminGroups                []string
	// ViewerGroups read the whole site.
	ViewerGroups []string
	// TenantGroups and NamespaceViewerGroups are each GROUP=NAMESPACE.
	TenantGroups, NamespaceViewerGroups []string
}

type login struct {
	issuer                    oidc.AuthenticatorTokenWithHealthCheck
	adminGroups, viewerGroups []string
	grants                    []grant
	howTo                     api.Login
}

func (o OIDC) hasGroups() bool {
	return len(o.AdminGroups)+len(o.ViewerGroups)+len(o.TenantGroups)+len(o.NamespaceViewerGroups) > 0
}

// AcceptOIDC makes the site accept an issuer's tokens until ctx ends. Call it before serving. The issuer need not be up yet.
func (s *Site) AcceptOIDC(ctx context.Context, o OIDC, log *slog.Logger) error {
	if o.IssuerURL+o.ClientID+o.CAFile == "" && !o.hasGroups() {
		return nil
	}
	grants, faults := o.grants()
	options, more := o.library()
	if err := errors.Join(faults, more); err != nil {
		return err
	}
	issuer, err := oidc.New(ctx, options)
	if err != nil {
		return fmt.Errorf("the --oidc flags: %w", err)
	}
	s.login = &login{issuer: issuer, adminGroups: o.AdminGroups, viewerGroups: o.ViewerGroups, grants: grants}
	s.login.howTo = api.Login{Issuer: o.IssuerURL, ClientID: o.ClientID, Scopes: o.Scopes}
	if options.CAContentProvider != nil {
		// The file may hold a key too.
		for _, certificate := range pki.ParseBundle(string(options.CAContentProvider.CurrentCABundleContent())) {
			s.login.howTo.Authorities += pki.CertificatePEM(certificate)
		}
	}
	go s.login.warnUntilReached(ctx, log.With("issuer", o.IssuerURL))
	return nil
}

// Login says how to sign in. None of it is secret.
func (s *Site) Login(*http.Request, route.None) (api.Login, error) {
	if s.login == nil {
		return api.Login{}, route.Errorf(http.StatusNotFound,
			"this site has no OIDC issuer. Ask an administrator for a token, or to start the managers with --oidc-issuer-url")
	}
	return s.login.howTo, nil
}

func (o OIDC) grants() (grants []grant, faults error) {
	if !o.hasGroups() {
		return nil, errors.New("no login would have a role; give --oidc-admin-group, --oidc-tenant-group or --oidc-viewer-group")
	}
	read := func(flag string, role api.Role, pairs []string) {
		for _, pair := range pairs {
			// A group from LDAP has equals signs of its own.
			at := strings.LastIndex(pair, "=")
			if at <= 0 || len(apivalidation.ValidateNamespaceName(pair[at+1:], false)) > 0 {
				faults = errors.Join(faults, fmt.Errorf("%s %q is not GROUP=NAMESPACE, such as shop-team=shop", flag, pair))
				continue
			}
			grants = append(grants, grant{group: pair[:at], namespace: pair[at+1:], role: role})
		}
	}
	read("--oidc-tenant-group", api.RoleTenant, o.TenantGroups)
	read("--oidc-namespace-viewer-group", api.RoleViewer, o.NamespaceViewerGroups)
	return grants, faults
}

func (o OIDC) library() (options oidc.Options, faults error) {
	if !strings.HasPrefix(o.IssuerURL, "https://") {
		faults = errors.New("--oidc-issuer-url must be the issuer's https URL")
	}
	if o.ClientID == "" {
		faults = errors.Join(faults, errors.New("--oidc-client-id must name the client that the tokens are issued for"))
	}
	options.SupportedSigningAlgs = oidc.AllValidSigningAlgorithms()
	options.JWTAuthenticator = apiserver.JWTAuthenticator{
		Issuer: apiserver.Issuer{URL: o.IssuerURL, Audiences: []string{o.ClientID}},
		ClaimMappings: apiserver.ClaimMappings{
			Username: apiserver.PrefixedClaimOrExpression{Claim: cmp.Or(o.UsernameClaim, "sub"), Prefix: ptr.To("oidc:")},
			Groups:   apiserver.PrefixedClaimOrExpression{Claim: cmp.Or(o.GroupsClaim, "groups"), Prefix: ptr.To("")},
		},
	}
	if o.CAFile == "" {
		return options, faults
	}
	bundle, err := os.ReadFile(o.CAFile)
	if err == nil {
		options.CAContentProvider, err = dynamiccertificates.NewStaticCAContent("oidc", bundle)
	}
	if err != nil {
		faults = errors.Join(faults, fmt.Errorf("--oidc-ca-file must hold PEM certificates: %w", err))
	}
	return options, faults
}

// warnUntilReached speaks for the library, which retries by itself and whose log is silenced.
func (l *login) warnUntilReached(ctx context.Context, log *slog.Logger) {
	pauses := wait.Backoff{Duration: 5 * time.Second, Factor: 12, Cap: time.Minute, Steps: 1}
	_ = pauses.DelayFunc().Until(ctx, false, true, func(context.Context) (bool, error) {
		err := l.issuer.HealthCheck()
		if err != nil {
			log.Warn("the OIDC issuer does not answer, so its logins fail; still trying", "error", err)
		}
		return err == nil, nil
	})
}

// identify returns whose ID token it is, or else a caller who is refused.
func (l *login) identify(ctx context.Context, token string) (none person, refused *Caller) {
	response, ok, err := l.issuer.AuthenticateToken(ctx, token)
	switch {
	case err != nil && l.issuer.HealthCheck() != nil:
		return none, &Caller{refusal: route.Errorf(http.StatusServiceUnavailable, "the manager has not reached the OIDC issuer yet; its log says why")}
	case err != nil:
		return none, stranger("the ID token was refused (%.200v); log in again", err)
	case !ok:
		return none, stranger("the token is neither one that an administrator made for the API nor from this site's OIDC issuer")
	}
	var claims jwt.Claims
	parsed, err := jwt.ParseSigned(token)
	// The signature was verified above.
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&claims) != nil {
		return none, stranger("the ID token's expiry cannot be read; log in again")
	}
	return person{name: response.User.GetName(), groups: response.User.GetGroups(), expires: claims.Expiry.Time()}, nil
}
