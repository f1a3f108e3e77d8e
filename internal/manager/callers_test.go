package manager_test

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
)

// visitor calls one manager with one set of credentials.
type visitor struct {
	*client.Client
	site    *managertest.Site
	url     string
	http    *http.Client
	headers http.Header
}

func adminConfig(s *managertest.Site, m *managertest.Manager) *rest.Config {
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(m.Dir, "admin.kubeconfig"))
	s.Must(err)
	return config
}

func visit(s *managertest.Site, config *rest.Config) visitor {
	typed, err := client.New(config)
	s.Must(err)
	plain, err := rest.HTTPClientFor(config)
	s.Must(err)
	return visitor{Client: typed, site: s, url: config.Host, http: plain, headers: http.Header{}}
}

// visitWithToken makes a stranger of an empty token.
func visitWithToken(s *managertest.Site, m *managertest.Manager, token string) visitor {
	config := rest.AnonymousClientConfig(adminConfig(s, m))
	config.BearerToken = token
	return visit(s, config)
}

func visitWithTLS(s *managertest.Site, config *tls.Config) visitor {
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
	return visitor{site: s, url: "https://" + s.Address, http: &http.Client{Transport: transport}, headers: http.Header{}}
}

// visitInGroup has a certificate from the site's CA.
func visitInGroup(s *managertest.Site, group string) visitor {
	encoded, err := os.ReadFile(filepath.Join(s.First.Dir, "encryption.key"))
	s.Must(err)
	key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(string(encoded)))
	s.Must(err)
	records, err := store.Open(s.T.Context(), s.Backend.Client(), store.Options{Kinds: record.Kinds(), Key: key})
	s.Must(err)
	defer records.Close()
	return visitSignedBy(s, record.Sites.Get(records.Snapshot(), record.SiteName).Authority, group)
}

func visitSignedBy(s *managertest.Site, signer pki.Pair, group string) visitor {
	authority, err := signer.Authority()
	s.Must(err)
	pair, err := authority.Issue(pki.Profile{Name: "someone", Groups: []string{group}, Client: true, Lifetime: time.Hour}, time.Now())
	s.Must(err)
	config := adminConfig(s, s.First)
	config.CertData, config.KeyData = []byte(pair.Certificate), []byte(pair.Key)
	return visit(s, config)
}

// onboard makes a namespace's Tenant, if it has none.
func onboard(s *managertest.Site, namespace string) {
	s.T.Helper()
	_, err := s.Tenants().Create(s.T.Context(), &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		s.Must(err)
	}
}

// tokenFor makes the namespace's Tenant too, if it has none.
func tokenFor(s *managertest.Site, role api.Role, namespace string) api.Token {
	if namespace != "" {
		onboard(s, namespace)
	}
	token, err := s.CreateToken(s.T.Context(), api.TokenRequest{Role: role, Namespace: namespace})
	s.Must(err)
	return token
}

func visitAsTenant(s *managertest.Site, namespace string) visitor {
	return visitWithToken(s, s.First, tokenFor(s, api.RoleTenant, namespace).Token)
}

// begun is an answer whose body may still be coming. It is closed with the test, at the latest.
type begun struct {
	StatusCode int
	Body       io.ReadCloser
}

func (v visitor) open(method, path, body string) begun {
	v.site.T.Helper()
	request, err := http.NewRequestWithContext(v.site.T.Context(), method, v.url+path, strings.NewReader(body))
	v.site.Must(err)
	request.Header = v.headers.Clone()
	switch {
	case method != http.MethodPatch:
		request.Header.Set("Content-Type", "application/json")
	case strings.Contains(path, "fieldManager="):
		request.Header.Set("Content-Type", "application/apply-patch+yaml")
	default:
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := v.http.Do(request)
	v.site.Must(err)
	v.site.T.Cleanup(func() { _ = response.Body.Close() })
	return begun{response.StatusCode, response.Body}
}

func (v visitor) expect(code int, method, path, body string) string {
	v.site.T.Helper()
	response := v.open(method, path, body)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	v.site.Must(err)
	if response.StatusCode != code {
		v.site.T.Errorf("%s %s: got %d, want %d: %.500s", method, path, response.StatusCode, code, answer)
	}
	return string(answer)
}

// holdHost makes a cluster of one host, and returns that host.
func holdHost(s *managertest.Site, namespace, name string, spec api.ClusterSpec) (host api.Host) {
	s.T.Helper()
	spec.ControlPlane.Count = 1
	_, err := s.Clusters(namespace).Create(s.T.Context(), &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
	s.Must(err)
	s.Eventually(name+" holds a host", func() error {
		list, err := s.Hosts().List(s.T.Context(), metav1.ListOptions{LabelSelector: api.LabelCluster + "=" + name})
		if err != nil || len(list.Items) == 0 {
			return fmt.Errorf("no host has its label (%w)", err)
		}
		host = list.Items[0]
		return nil
	})
	return host
}

func wantNone(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if strings.Contains(text, word) {
			t.Errorf("%q shows in: %.3000s", word, text)
		}
	}
}
