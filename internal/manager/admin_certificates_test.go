package manager_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	resourcev3 "github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/xds"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const (
	hostsPath        = "/apis/muster.dev/v1/hosts"
	revokeAdminsPath = api.ActionPrefix + "/site/admins/revoke"
)

func withPair(config *rest.Config, pair pki.Pair) *rest.Config {
	config = rest.CopyConfig(config)
	config.CertData, config.KeyData = []byte(pair.Certificate), []byte(pair.Key)
	return config
}

func atManager(config *rest.Config, m *managertest.Manager) *rest.Config {
	config = rest.CopyConfig(config)
	config.Host = "https://" + m.Address
	return config
}

// awaitNewKubeconfig returns a manager's admin.kubeconfig once it has another key than before, and has the test's clients use it.
func awaitNewKubeconfig(s *managertest.Site, m *managertest.Manager, before *rest.Config) (config *rest.Config) {
	s.T.Helper()
	s.Eventually(m.Name+" has a new admin.kubeconfig", func() error {
		if config = adminConfig(s, m); bytes.Equal(config.KeyData, before.KeyData) {
			return errors.New("it has the old key")
		}
		return nil
	})
	if m.Client = visit(s, config).Client; m == s.First {
		s.Client = m.Client
	}
	return config
}

// envoyTLS gets a certificate as `muster gateway envoy-bootstrap` does.
func envoyTLS(s *managertest.Site) *tls.Config {
	s.T.Helper()
	key := pki.NewKey()
	var issued api.Credential
	answer := visit(s, adminConfig(s, s.First)).expect(http.StatusOK, "POST", xds.CredentialPath, fmt.Sprintf(`{"publicKey": %q}`, key.PublicPEM()))
	s.Must(json.Unmarshal([]byte(answer), &issued))
	pair, err := tls.X509KeyPair([]byte(issued.Certificate), []byte(key.PEM()))
	s.Must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(issued.Authority))
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ServerName: protocol.ServerName}
}

// openEnvoy returns once an xDS stream has had its first answer. The context ends with the stream, and stop ends that.
func openEnvoy(s *managertest.Site, address string, security *tls.Config) (open context.Context, stop func(), err error) {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(credentials.NewTLS(security)), grpc.WithNoProxy())
	s.Must(err)
	stop = func() { _ = conn.Close() }
	s.T.Cleanup(stop)
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(s.T.Context())
	if err != nil {
		return nil, stop, err
	}
	_ = stream.Send(&discoveryv3.DiscoveryRequest{Node: &corev3.Node{Id: "edge"}, TypeUrl: resourcev3.ClusterType})
	if _, err = stream.Recv(); err != nil {
		return nil, stop, err
	}
	open, ended := context.WithCancel(context.Background())
	go func() {
		defer ended()
		_, _ = stream.Recv()
	}()
	return open, stop, nil
}

// openWatch returns a context that ends with a watch.
func openWatch(v visitor) context.Context {
	v.site.T.Helper()
	watch := v.open("GET", hostsPath+"?watch=true", "")
	if watch.StatusCode != http.StatusOK {
		v.site.T.Fatalf("the watch was answered with %d", watch.StatusCode)
	}
	open, ended := context.WithCancel(context.Background())
	go func() {
		defer ended()
		_, _ = io.Copy(io.Discard, watch.Body)
	}()
	return open
}

func awaitEnded(s *managertest.Site, what string, open context.Context) {
	s.T.Helper()
	s.Eventually(what+" has ended", func() error {
		if open.Err() == nil {
			return errors.New("it is open")
		}
		return nil
	})
}

func TestRevokedAdminCertificatesEndOnEveryManager(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m2, stopped := s.AddManager("m2"), s.AddManager("m3")
	stopped.Stop()
	stolen, second, third := adminConfig(s, s.First), adminConfig(s, m2), adminConfig(s, stopped)
	released, token := visitInGroup(s, "muster:admins"), visitWithToken(s, s.First, tokenFor(s, api.RoleAdmin, "").Token)
	watches := []context.Context{openWatch(visit(s, stolen)), openWatch(visit(s, atManager(stolen, m2))), openWatch(released)}
	envoy := envoyTLS(s)
	stream, _, err := openEnvoy(s, m2.Address, envoy)
	s.Must(err)

	// The thief has sent all of the same request but its end.
	body, tail := io.Pipe()
	defer tail.Close()
	overtaken := make(chan string, 1)
	go func() {
		answer := []byte("cut off")
		if response, err := visit(s, stolen).http.Post(stolen.Host+revokeAdminsPath, "application/json", body); err == nil {
			answer, _ = io.ReadAll(response.Body)
			_ = response.Body.Close()
		}
		overtaken <- string(answer)
	}()
	_, err = fmt.Fprintf(tail, `{"publicKey": %q%s`, pki.NewKey().PublicPEM(), strings.Repeat(" ", 1<<19))
	s.Must(err)

	same, err := pki.ParseKey(string(stolen.KeyData))
	s.Must(err)
	_, err = s.RevokeAdminCertificates(t.Context(), api.SiteRotationRequest{PublicKey: same.PublicPEM()})
	wantError(t, err, "make a new one")
	key := pki.NewKey()
	answer, err := s.RevokeAdminCertificates(t.Context(), api.SiteRotationRequest{PublicKey: key.PublicPEM()})
	s.Must(err)
	_, _ = io.WriteString(tail, "}")
	_ = tail.Close()
	wantNone(t, <-overtaken, "CERTIFICATE")

	own := withPair(stolen, pki.Pair{Certificate: answer.Certificate, Key: key.PEM()})
	for _, m := range []*managertest.Manager{m2, s.First} {
		visit(s, atManager(own, m)).expect(http.StatusOK, "GET", hostsPath, "")
		for _, old := range []*rest.Config{stolen, second, third} {
			visit(s, atManager(old, m)).expect(http.StatusUnauthorized, "POST", revokeAdminsPath, "{}")
		}
	}
	if said := released.expect(http.StatusUnauthorized, "GET", hostsPath, ""); !strings.Contains(said, "copy admin.kubeconfig") {
		t.Errorf("the refusal is %s", said)
	}
	for _, watch := range watches {
		awaitEnded(s, "a watch", watch)
	}
	stopped.Start()
	for m, before := range map[*managertest.Manager]*rest.Config{s.First: stolen, m2: second, stopped: third} {
		visit(s, awaitNewKubeconfig(s, m, before)).expect(http.StatusOK, "GET", hostsPath, "")
	}

	if stream.Err() != nil {
		t.Error("an Envoy's stream ended with the administrators' certificates")
	}
	s.Must(s.RevokeEnvoyCertificates(t.Context()))
	awaitEnded(s, "the Envoy's stream", stream)
	_, _, err = openEnvoy(s, s.Address, envoy)
	wantError(t, err, "Unauthenticated")
	_, _, err = openEnvoy(s, m2.Address, envoyTLS(s))
	s.Must(err)

	// A token expires and can be revoked, so it must not turn into a certificate.
	if answer, err = token.RevokeAdminCertificates(t.Context(), api.SiteRotationRequest{PublicKey: key.PublicPEM()}); err != nil || answer.Certificate != "" {
		t.Errorf("a token got %q, %v", answer.Certificate, err)
	}
}

func TestARestoreRevivesNoAdminOrEnvoyCertificate(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	stolen, envoy, saved := adminConfig(s, s.First), envoyTLS(s), backUpSite(s)
	authority, err := record.Sites.Get(s.Records(), record.SiteName).Authority.Authority()
	s.Must(err)
	released, err := authority.Issue(pki.Profile{Name: "admin", Groups: []string{"muster:admins"}, Client: true, Lifetime: pki.Year}, time.Now().Add(-time.Minute))
	s.Must(err)
	visit(s, withPair(stolen, released)).expect(http.StatusOK, "GET", hostsPath, "")
	_, err = s.RevokeAdminCertificates(t.Context(), api.SiteRotationRequest{})
	s.Must(err)

	ended := []*rest.Config{stolen, withPair(stolen, released), awaitNewKubeconfig(s, s.First, stolen)}
	for range 2 {
		restoreSiteFrom(s, saved)
		for _, old := range ended {
			visit(s, old).expect(http.StatusUnauthorized, "GET", hostsPath, "")
		}
		_, _, err = openEnvoy(s, s.Address, envoy)
		wantError(t, err, "Unauthenticated")
		ended, envoy = append(ended, adminConfig(s, s.First)), envoyTLS(s)
		_, _, err = openEnvoy(s, s.Address, envoy)
		s.Must(err)
	}
}
