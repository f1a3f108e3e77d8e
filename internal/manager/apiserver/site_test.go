package apiserver_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/manager/apiserver"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	adminToken   = "admin"
	hostsPath    = "/apis/muster.dev/v1/hosts"
	clustersPath = "/apis/muster.dev/v1/namespaces/default/clusters"
)

var heldDigest = "sha256:" + strings.Repeat("a", 64)

// site is the API on a store in memory. The test plays the controllers.
type site struct {
	*client.Client
	t       testing.TB
	store   *store.Store
	handler http.Handler
}

func newSite(t testing.TB) *site {
	records := must(store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)}))
	t.Cleanup(records.Close)
	resources := must(apiserver.New(apiserver.Config{
		Store: records, Address: "127.0.0.1:1", Authorizer: authorizerfactory.NewAlwaysAllowAuthorizer(),
		HasFile: func(digest string) bool { return digest == heldDigest },
		Authenticator: authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
			return &authenticator.Response{User: &user.DefaultInfo{Name: "admin"}}, r.Header.Get("Authorization") == "Bearer "+adminToken, nil
		}),
	}))
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		resources.ServeHTTP(w, r.WithContext(auth.WithCaller(r.Context(), &auth.Caller{Role: api.RoleAdmin})))
	})
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &site{Client: must(client.New(&rest.Config{Host: server.URL, BearerToken: adminToken})), t: t, store: records, handler: handler}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// control writes to the store as a controller does.
func (s *site) control(change func(*store.Tx) error) {
	if err := s.store.Update(context.Background(), change); err != nil {
		s.t.Error(err)
	}
}

// expect sends a request whose body is YAML, and checks the answer's code and that it has each of the texts.
func (s *site) expect(method, path, body string, code int, texts ...string) string {
	s.t.Helper()
	request := httptest.NewRequestWithContext(s.t.Context(), method, path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+adminToken)
	switch {
	case body == "":
	case method != http.MethodPatch:
		request.Header.Set("Content-Type", "application/yaml")
	case strings.Contains(path, "fieldManager="):
		request.Header.Set("Content-Type", "application/apply-patch+yaml")
	default:
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response := httptest.NewRecorder()
	s.handler.ServeHTTP(response, request)
	answer := response.Body.String()
	if response.Code != code {
		s.t.Fatalf("%s %s: got %d, want %d: %.2000s", method, path, response.Code, code, answer)
	}
	for _, text := range texts {
		if !strings.Contains(answer, text) {
			s.t.Errorf("%s %s: the answer lacks %q: %.2000s", method, path, text, answer)
		}
	}
	return answer
}
