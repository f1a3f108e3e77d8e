//go:build linux

package linux

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

func TestARestoreAsksNothingOfTheClusterThatWasGivenUp(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	pair := pki.NewAuthority("shop", time.Now())
	ca, err := pair.Authority()
	check(err)
	issued, err := ca.Issue(pki.Profile{Name: "shop", Client: true, Serves: []string{"127.0.0.1"}, Lifetime: time.Hour}, time.Now())
	check(err)
	certificate, err := tls.X509KeyPair([]byte(issued.Certificate), []byte(issued.Key))
	check(err)

	// firstAsked runs work until it has called one of two servers, and names that one.
	firstAsked := func(restore *protocol.Restore, work func(context.Context, kubeconf.Config)) string {
		ctx, asked := context.WithCancelCause(t.Context())
		defer asked(nil)
		serve := func(name string) *httptest.Server {
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { asked(errors.New(name)) }))
			server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
			server.StartTLS()
			t.Cleanup(server.Close)
			return server
		}
		node := &protocol.Node{Steward: &protocol.Steward{}, ControlPlane: &protocol.ControlPlane{ServiceAccountKey: issued.Key}}
		node.ControlPlane.Etcd.Restore, node.Network.APIPort = restore, netip.MustParseAddrPort(serve("its own API server").Listener.Addr().String()).Port()
		config := kubeconf.Config{Host: kubeconf.Host{Dir: t.TempDir()}, Node: node}
		client := protocol.APIServerEtcdClient
		for path, content := range map[string]string{
			config.EtcdCA(): pair.Certificate, config.Certificate(client): issued.Certificate, config.Key(client): issued.Key,
			config.Kubeconfig(protocol.StewardClient): `
current-context: x
contexts: [{name: x, context: {cluster: x}}]
clusters: [{name: x, cluster: {server: "` + serve("the balancer").URL + `", certificate-authority: "` + config.EtcdCA() + `"}}]`,
		} {
			check(os.MkdirAll(filepath.Dir(path), 0o700))
			check(os.WriteFile(path, []byte(content), 0o600))
		}
		work(ctx, config)
		return fmt.Sprint(context.Cause(ctx))
	}
	host := &Host{}
	for name, work := range map[string]func(context.Context, kubeconf.Config){
		"the steward": func(ctx context.Context, config kubeconf.Config) {
			steward, err := host.Steward(config)
			check(err)
			check(steward.(bothStewards).Steward.Follow(ctx, config.Node, nil, func(protocol.ClusterReport) {}))
		},
		"the renewal of tokens": func(ctx context.Context, config kubeconf.Config) { _, _ = host.RewriteSecrets(ctx, config) },
	} {
		if asked := firstAsked(&protocol.Restore{}, work); asked != "its own API server" {
			t.Errorf("during a restore, %s asks %s", name, asked)
		}
		if asked := firstAsked(nil, work); asked != "the balancer" {
			t.Errorf("at other times, %s asks %s", name, asked)
		}
	}
}
