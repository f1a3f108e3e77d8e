package xds_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway/frontdoor"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/xds"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// The client knows only what the bootstrap says, and reaches a real manager through a front door.
func TestABootstrapIsGoodForXDSAlone(t *testing.T) {
	s := managertest.NewSite(t)
	machine := s.AddHosts(1)["h1"]
	s.CreateCluster("shop", 1, 0)
	cluster, _ := s.AwaitReason("shop", api.ReasonReady)
	door := must(net.Listen("tcp", "127.0.0.1:0"))
	var running sync.WaitGroup
	running.Go(func() {
		frontdoor.Run(t.Context(), frontdoor.Config{Listener: door, Servers: []string{s.Address}, Log: slog.New(slog.DiscardHandler)})
	})
	t.Cleanup(running.Wait)

	key := pki.NewKey()
	request := must(json.Marshal(api.CredentialRequest{PublicKey: key.PublicPEM()}))
	admin := must(rest.HTTPClientFor(must(clientcmd.BuildConfigFromFlags("", s.First.Dir+"/admin.kubeconfig"))))
	response, err := admin.Post("https://"+s.Address+xds.CredentialPath, "application/json", bytes.NewReader(request))
	s.Must(err)
	defer response.Body.Close()
	var credential api.Credential
	s.Must(json.NewDecoder(response.Body).Decode(&credential))
	file := must(xds.Bootstrap{
		Node: "edge", Selection: must(xds.ParseSelection([]string{"default/shop"}, "0.0.0.0:7443")), Servers: []string{door.Addr().String()},
		Authority: credential.Authority, Client: pki.Pair{Certificate: credential.Certificate, Key: key.PEM()},
	}.YAML())

	var bootstrap bootstrapv3.Bootstrap
	s.Must(protojson.Unmarshal(must(yaml.YAMLToJSON(file)), &bootstrap))
	validate(t, &bootstrap)
	address, security := upstreamOf(&bootstrap)
	e := connect(t, address, security, bootstrap.Node)
	e.expectAll()
	if want := "default/shop/api on TCP 0.0.0.0 6443, TCP " + strings.Replace(cluster.Status.APIServers[0], ":", " ", 1); !strings.Contains(e.routes(), want) {
		t.Errorf("wanted %q in:\n%s", want, e.routes())
	}

	asEnvoy := &http.Client{Transport: &http.Transport{TLSClientConfig: security, DisableKeepAlives: true}}
	for _, route := range []string{
		"GET /api/v1/secrets", "GET /apis/muster.dev/v1/clusters", "GET " + protocol.EnrolledPath, "GET " + protocol.JumpHostsPath, "POST " + xds.CredentialPath,
	} {
		method, path, _ := strings.Cut(route, " ")
		response, err := asEnvoy.Do(must(http.NewRequest(method, "https://"+address+path, bytes.NewReader(request))))
		s.Must(err)
		if _ = response.Body.Close(); response.StatusCode != http.StatusForbidden {
			t.Errorf("%s answers an Envoy with %s", route, response.Status)
		}
	}

	var host pki.Pair
	s.Must(json.Unmarshal(must(os.ReadFile(machine.Config.DataDir+"/identity.json")), &host))
	for want, certificates := range map[codes.Code][]tls.Certificate{
		codes.Unauthenticated: nil, codes.PermissionDenied: {must(tls.X509KeyPair([]byte(host.Certificate), []byte(host.Key)))},
	} {
		other := security.Clone()
		other.Certificates = certificates
		if _, err := connect(t, address, other, bootstrap.Node).stream.Recv(); status.Code(err) != want {
			t.Errorf("wanted %s, got %v", want, err)
		}
	}
}

func upstreamOf(bootstrap *bootstrapv3.Bootstrap) (address string, security *tls.Config) {
	cluster := bootstrap.StaticResources.Clusters[0]
	socket := cluster.LoadAssignment.Endpoints[0].LbEndpoints[0].GetEndpoint().Address.GetSocketAddress()
	common := must(cluster.TransportSocket.GetTypedConfig().UnmarshalNew()).(*tlsv3.UpstreamTlsContext).CommonTlsContext
	pair, trust := common.TlsCertificates[0], common.GetValidationContext()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(trust.TrustedCa.GetInlineString()))
	return fmt.Sprintf("%s:%d", socket.Address, socket.GetPortValue()), &tls.Config{
		RootCAs: roots, ServerName: trust.MatchTypedSubjectAltNames[0].Matcher.GetExact(),
		Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(pair.CertificateChain.GetInlineString()), []byte(pair.PrivateKey.GetInlineString())))},
	}
}
