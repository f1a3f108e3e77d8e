package manager_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/protocol"
)

// wantEnd returns the rest of a watch, which the manager must end.
func wantEnd(t *testing.T, watch begun) string {
	t.Helper()
	defer watch.Body.Close()
	stuck := time.AfterFunc(time.Minute, func() { watch.Body.Close() })
	rest, _ := io.ReadAll(watch.Body)
	if !stuck.Stop() || watch.StatusCode != http.StatusOK {
		t.Errorf("the watch did not open, or did not end: %d %s", watch.StatusCode, rest)
	}
	return string(rest)
}

func TestRevokingATokenEndsItsWatchesOnEveryManager(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	second, token := s.AddManager("m2"), tokenFor(s, api.RoleTenant, "default")
	tenant := visitWithToken(s, second, token.Token)
	watch := tenant.open("GET", siteAPI+"/namespaces/default/clusters?watch=true", "")
	listed, err := s.Tokens(t.Context())
	s.Must(err)
	wantWords(t, fmt.Sprintf("%+v", listed), "ID:"+token.ID+" Role:tenant Namespace:default", "Role:agent", "CreatedBy:admin")
	wantNone(t, fmt.Sprint(listed), "muster1")

	s.Must(s.RevokeToken(t.Context(), token.ID))
	wantWords(t, tenant.expect(http.StatusUnauthorized, "GET", "/version", ""), "revoked")
	s.CreateCluster("too-late", 1, 0)
	wantNone(t, wantEnd(t, watch), "too-late")
	wantError(t, s.RevokeToken(t.Context(), token.ID), "muster token list")

	joining, _ := protocol.ParseToken(s.Token)
	s.Must(s.RevokeToken(t.Context(), joining.ID))
	wantError(t, join(t, s.NewMachine("a"), "a", s.Token), "unknown")
}

func TestAnExpiredTokenEndsItsWatches(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	token, err := s.CreateToken(t.Context(), api.TokenRequest{Role: api.RoleAdmin, TTL: metav1.Duration{Duration: 5 * time.Second}})
	s.Must(err)
	admin := visitWithToken(s, s.First, token.Token)
	wantEnd(t, admin.open("GET", siteAPI+"/hosts?watch=true", ""))
	admin.expect(http.StatusUnauthorized, "GET", "/version", "")
}

func TestATenantsTokenEnrolsNoHostAndNeedsItsSecret(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	token := tokenFor(s, api.RoleTenant, "shop")
	dressed, _ := protocol.ParseToken(s.Token)
	dressed.ID, dressed.Secret = token.ID, token.Token[strings.LastIndex(token.Token, ".")+1:]
	wantError(t, join(t, s.NewMachine("a"), "a", dressed.Text()), "unknown")
	visitWithToken(s, s.First, token.Token+"a").expect(http.StatusUnauthorized, "GET", "/version", "")
}

func TestABadTokenRequestHearsAllItsFaults(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	for words, request := range map[string]api.TokenRequest{
		"namespace,bound to a host,description,ttl": {
			Role: api.RoleTenant, Host: "h1", Description: strings.Repeat("x", 300), TTL: metav1.Duration{Duration: -1},
		},
		"not limited to a namespace": {Role: api.RoleAdmin, Namespace: "shop"},
		"no role":                    {Role: "manager"},
	} {
		_, err := s.CreateToken(t.Context(), request)
		wantWords(t, fmt.Sprint(err), strings.Split(words, ",")...)
	}
}
