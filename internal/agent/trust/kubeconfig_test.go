package trust

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/pki"
)

func TestTheNextClusterIsTrustedAtOnce(t *testing.T) {
	dir := t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var clients []*http.Client
	for _, cluster := range []string{"first", "second"} {
		pair := pki.NewAuthority(cluster, time.Now())
		ca, err := pair.Authority()
		check(err)
		issued, err := ca.Issue(pki.Profile{Name: cluster, Client: true, Serves: []string{"127.0.0.1"}, Lifetime: time.Hour}, time.Now())
		check(err)
		certificate, err := tls.X509KeyPair([]byte(issued.Certificate), []byte(issued.Key))
		check(err)
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
		server.StartTLS()
		defer server.Close()
		for name, content := range map[string]string{"ca.crt": pair.Certificate, "me.crt": issued.Certificate, "me.key": issued.Key, "kubeconfig": `
current-context: x
contexts: [{name: x, context: {cluster: x, user: x}}]
clusters: [{name: x, cluster: {server: "` + server.URL + `", certificate-authority: ca.crt}}]
users: [{name: x, user: {client-certificate: me.crt, client-key: me.key}}]`} {
			check(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}

		config, err := LoadKubeconfig(filepath.Join(dir, "kubeconfig"))
		check(err)
		client, err := rest.HTTPClientFor(config)
		check(err)
		clients = append(clients, client)
		response, err := client.Get(server.URL)
		check(err)
		check(response.Body.Close())
	}
	// client-go forgets a transport once it is garbage.
	runtime.KeepAlive(clients)
}
