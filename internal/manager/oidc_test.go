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

func TestOIDCGroupsMapToRoles(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	issuer, caFile := startIssuer(t, key), filepath.Join(t.TempDir(), "ca.crt")
	s.Must(os.WriteFile(caFile, []byte(pki.CertificatePEM(issuer.Certificate())), 0o600))
	m := s.NewManager("m2")
	m.Configure = func(config *manager.Config) {
		config.Access.OIDC = auth.OIDC{
			IssuerURL: issuer.URL, ClientID: "muster", CAFile: caFile,
			AdminGroups: []string{"platform"}, TenantGroups: []string{"cn=sales=shop", "cn=sales=blog"},
		}
	}
	m.Start()
	onboard(s, "shop")
	onboard(s, "blog")
	signIn := func(key *ecdsa.PrivateKey, audience string, lasts time.Duration, groups ...string) visitor {
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, nil)
		s.Must(err)
		token, err := jwt.Signed(signer).Claims(idClaims{Groups: groups, Claims: jwt.Claims{
			Issuer: issuer.URL, Subject: "ada", Audience: jwt.Audience{audience}, Expiry: jwt.NewNumericDate(time.Now().Add(lasts)),
		}}).CompactSerialize()
		s.Must(err)
		return visitWithToken(s, m, token)
	}

	admin := signIn(key, "muster", time.Hour, "cn=sales", "platform")
	s.Eventually("the issuer is reached", func() error {
		_, err := admin.Pools().List(t.Context(), metav1.ListOptions{})
		return err
	})
	tenant := signIn(key, "muster", time.Hour, "cn=sales")
	for namespace, code := range map[string]int{"shop": http.StatusOK, "blog": http.StatusOK, "default": http.StatusForbidden} {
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
