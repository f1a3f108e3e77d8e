package manager_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	jose "gopkg.in/go-jose/go-jose.v2"
	"gopkg.in/go-jose/go-jose.v2/jwt"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/pki"
)

type idClaims struct {
	jwt.Claims
	Groups []string `json:"groups"`
}

func startIssuer(t *testing.T, key *ecdsa.PrivateKey) *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"issuer": "https://%s", "jwks_uri": "https://%[1]s/keys"}`, r.Host)
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public(), Use: "sig"}}})
	})
	issuer := httptest.NewTLSServer(mux)
	t.Cleanup(issuer.Close)
	return issuer
}

// identityProvider is a local OIDC issuer for one site.
type identityProvider struct {
	site        *managertest.Site
	key         *ecdsa.PrivateKey
	url, caFile string
}

func newIdentityProvider(t *testing.T, s *managertest.Site) identityProvider {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	issuer, caFile := startIssuer(t, key), filepath.Join(t.TempDir(), "ca.crt")
	s.Must(os.WriteFile(caFile, []byte(pki.CertificatePEM(issuer.Certificate())), 0o600))
	return identityProvider{site: s, key: key, url: issuer.URL, caFile: caFile}
}

// restart starts a manager with these groups, holding the store at a format unless that is 0. It returns once logins are accepted.
func (p identityProvider) restart(m *managertest.Manager, format int, groups auth.OIDC) {
	groups.IssuerURL, groups.ClientID, groups.CAFile, groups.AdminGroups = p.url, "muster", p.caFile, []string{"platform"}
	m.Stop()
	m.Configure = func(config *manager.Config) { config.Access.OIDC, config.Format = groups, format }
	if m == p.site.First {
		p.site.StartManager()
	} else {
		m.Start()
	}
	p.await(m)
}

func (p identityProvider) await(m *managertest.Manager) {
	admin := p.signIn(m, "platform")
	p.site.Eventually("the issuer is reached", func() error {
		_, err := admin.Pools().List(p.site.T.Context(), metav1.ListOptions{})
		return err
	})
}

func (p identityProvider) idToken(key *ecdsa.PrivateKey, audience string, lasts time.Duration, groups ...string) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, nil)
	p.site.Must(err)
	token, err := jwt.Signed(signer).Claims(idClaims{Groups: groups, Claims: jwt.Claims{
		Issuer: p.url, Subject: "ada", Audience: jwt.Audience{audience}, Expiry: jwt.NewNumericDate(time.Now().Add(lasts)),
	}}).CompactSerialize()
	p.site.Must(err)
	return token
}

func (p identityProvider) signIn(m *managertest.Manager, groups ...string) visitor {
	return visitWithToken(p.site, m, p.idToken(p.key, "muster", time.Hour, groups...))
}

func TestOIDCGroupsMapToRoles(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	provider, m := newIdentityProvider(t, s), s.NewManager("m2")
	provider.restart(m, 0, auth.OIDC{
		TenantGroups: []string{"cn=sales=shop", "cn=sales=blog", "cn=sales=typo"}, ViewerGroups: []string{"cn=audit"}, NamespaceViewerGroups: []string{"support=bank"},
	})
	for _, namespace := range []string{"shop", "blog", "bank"} {
		onboard(s, namespace)
	}
	key := provider.key
	signIn := func(key *ecdsa.PrivateKey, audience string, lasts time.Duration, groups ...string) visitor {
		return visitWithToken(s, m, provider.idToken(key, audience, lasts, groups...))
	}

	signIn(key, "muster", time.Hour, "cn=sales", "platform").expect(http.StatusOK, "GET", "/muster/v1/tokens", "")
	for _, both := range []visitor{provider.signIn(m, "cn=sales", "support"), provider.signIn(m, "cn=sales", "cn=audit")} {
		both.expect(http.StatusOK, "GET", siteAPI+"/namespaces/bank/clusters", "")
		both.expect(http.StatusOK, "GET", "/api/v1/namespaces/shop/secrets", "")
		for _, path := range []string{"/api/v1/namespaces/bank/secrets", "/api/v1/secrets", "/muster/v1/namespaces/bank/snapshots/x/file"} {
			both.expect(http.StatusForbidden, "GET", path, "")
		}
		both.expect(http.StatusForbidden, "DELETE", siteAPI+"/namespaces/bank/clusters", "")
		both.expect(http.StatusForbidden, "POST", "/muster/v1/namespaces/bank/clusters/x/credential", "")
	}
	provider.signIn(m, "cn=audit").expect(http.StatusOK, "GET", siteAPI+"/clusters", "")
	provider.signIn(m, "support").expect(http.StatusForbidden, "GET", siteAPI+"/clusters", "")
	tenant := signIn(key, "muster", time.Hour, "cn=sales")
	for namespace, code := range map[string]int{"shop": http.StatusOK, "blog": http.StatusOK, "default": http.StatusForbidden, "typo": http.StatusForbidden} {
		tenant.expect(code, "GET", siteAPI+"/namespaces/"+namespace+"/clusters", "")
	}
	pretender := signIn(key, "muster", time.Hour, "muster:admins", "muster:agents", "system:masters")
	wantWords(t, pretender.expect(http.StatusForbidden, "GET", siteAPI+"/hosts", ""), "--oidc-tenant-group")
	pretender.expect(http.StatusForbidden, "GET", "/muster/v1/agent/enrolled", "")

	otherKey, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	signIn(otherKey, "muster", time.Hour, "platform").expect(http.StatusUnauthorized, "GET", "/version", "")
	signIn(key, "another-client", time.Hour, "platform").expect(http.StatusUnauthorized, "GET", "/version", "")
	wantWords(t, signIn(key, "muster", -time.Minute, "platform").expect(http.StatusUnauthorized, "GET", "/version", ""), "expired")
	wantEnd(t, signIn(key, "muster", 6*time.Second, "platform").open("GET", siteAPI+"/hosts?watch=true", ""))
	wantWords(t, auditLog(s, m, "audit.log"), `"user":"oidc:ada","role":"tenant"`)
}

func TestBadOIDCFlagsAreRefusedAllAtOnce(t *testing.T) {
	err := new(auth.Site).AcceptOIDC(t.Context(), auth.OIDC{IssuerURL: "http://127.0.0.1:1", CAFile: t.TempDir(), TenantGroups: []string{"sales"}}, nil)
	wantWords(t, fmt.Sprint(err), "--oidc-issuer-url", "--oidc-client-id", "--oidc-ca-file", "--oidc-tenant-group")
}
