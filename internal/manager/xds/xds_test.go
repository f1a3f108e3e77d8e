package xds_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manager/xds"
	"github.com/muster/muster/internal/protocol"
)

// site is a store with the clusters shop and bank and one manager, and the service on top of it.
type site struct {
	t       *testing.T
	backend *memkv.Backend
	records *store.Store
	address string
}

func newSite(t *testing.T) *site {
	s := &site{t: t, backend: memkv.New().Client()}
	s.records = must(store.Open(t.Context(), s.backend, store.Options{Kinds: record.Kinds(), Key: bytes.Repeat([]byte{1}, store.KeySize)}))
	server := httptest.NewUnstartedServer(xds.Handler(s.records, slog.New(slog.DiscardHandler)))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(func() { server.Close(); s.records.Close() })
	s.address = server.Listener.Addr().String()
	s.putCluster("shop", "v1", "192.0.2.1:6443", "[2001:db8::2]:6443")
	s.putCluster("bank", "v1", "192.0.2.3:6443")
	s.publish(port(80, api.TCP, api.ScopePublic), port(81, api.TCP, api.ScopeSite), port(80, api.UDP, api.ScopePublic), port(81, api.UDP, api.ScopeSite))
	put(s, record.Members, &api.Member{ObjectMeta: metav1.ObjectMeta{Name: "m1"}, Status: api.MemberStatus{Address: "192.0.2.9:7443"}})
	return s
}

func put[P store.Object](s *site, table store.Table[P], object P) {
	if err := s.records.Update(s.t.Context(), func(tx *store.Tx) error { return table.Put(tx, object) }); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) putCluster(name, version string, apiServers ...string) {
	put(s, record.Clusters, &api.Cluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)},
		Status:     api.ClusterStatus{Version: version, APIServers: apiServers, Addresses: []string{"192.0.2.100"}},
	})
}

func port(number uint16, transport api.Protocol, scope api.Scope) protocol.PublishedPort {
	return protocol.PublishedPort{Port: protocol.Port{Number: number, Protocol: transport}, Scope: scope}
}

func (s *site) publish(ports ...protocol.PublishedPort) {
	put(s, record.Publications, &record.Publication{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Ports: ports})
}

func (s *site) connect(clusters, managers string) *envoy {
	return connect(s.t, s.address, &tls.Config{InsecureSkipVerify: true}, &corev3.Node{Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{
		"muster.dev/clusters": structpb.NewStringValue(clusters), "muster.dev/managers": structpb.NewStringValue(managers),
	}}})
}

func text(address *corev3.Address) string {
	socket := address.GetSocketAddress()
	return fmt.Sprintf("%s %s %d", socket.Protocol, socket.Address, socket.GetPortValue())
}

// routes describes each cluster as its name, its listener and its backends.
func (e *envoy) routes() string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(e.has[resource.ClusterType])) {
		line := name
		if listener, ok := e.has[resource.ListenerType][name].(*listenerv3.Listener); ok {
			line += " on " + text(listener.Address)
			if strings.Contains(protojson.Format(listener), "172.16.0.0") {
				line += " for the site"
			}
		}
		for _, backend := range e.has[resource.EndpointType][name].(*endpointv3.ClusterLoadAssignment).Endpoints[0].LbEndpoints {
			line += ", " + text(backend.GetEndpoint().Address)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestAnEnvoyGetsWhatItSelected(t *testing.T) {
	s := newSite(t)
	e := s.connect("default/shop=192.0.2.200", "0.0.0.0:7443")
	e.expectAll()
	const want = `default/shop/api on TCP 192.0.2.200 6443, TCP 192.0.2.1 6443, TCP 2001:db8::2 6443
default/shop/tcp-80 on TCP 192.0.2.200 80, TCP 192.0.2.100 80
default/shop/tcp-81 on TCP 192.0.2.200 81 for the site, TCP 192.0.2.100 81
default/shop/udp-80 on UDP 192.0.2.200 80, UDP 192.0.2.100 80
default/shop/udp-81 on UDP 192.0.2.200 81 for the site, UDP 192.0.2.100 81
managers on TCP 0.0.0.0 7443, TCP 192.0.2.9 7443`
	if got := e.routes(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}

	e = s.connect("", "")
	e.expectAll()
	if got := e.routes(); !strings.Contains(got, "default/bank/api, TCP 192.0.2.3 6443") || strings.Contains(got, " on ") {
		t.Errorf("with no selection, wanted every backend and no listener:\n%s", got)
	}

	e = s.connect("default/shop", "192.0.2.200:80")
	e.expectAll()
	if got := e.routes(); strings.Contains(got, "tcp-80 on") || !strings.Contains(got, "udp-80 on") || !strings.Contains(got, "managers on") {
		t.Errorf("a tenant's port must give way to the managers':\n%s", got)
	}

	if _, err := s.connect("default/shop default/bank", "").stream.Recv(); status.Code(err) != codes.InvalidArgument {
		t.Errorf("two clusters on one address gave %v", err)
	}
}

// A stream keeps its order, so a push that should not come would be met by one of the next expects.
func TestOnlyWhatChangedIsPushed(t *testing.T) {
	s := newSite(t)
	e := s.connect("default/shop", "0.0.0.0:7443")
	e.expectAll()

	s.putCluster("shop", "v2", "192.0.2.1:6443", "[2001:db8::2]:6443")
	s.putCluster("bank", "v2", "192.0.2.4:6443")
	put(s, record.Members, &api.Member{ObjectMeta: metav1.ObjectMeta{Name: "m1"}, Status: api.MemberStatus{Address: "192.0.2.9:7443", Leader: true}})
	put(s, record.SiteSettings, &record.Settings{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, SiteRanges: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}})
	e.expect(resource.ListenerType)

	// These come again, in case they had changed the listeners above.
	s.putCluster("bank", "v3", "192.0.2.6:6443")
	put(s, record.Members, &api.Member{ObjectMeta: metav1.ObjectMeta{Name: "m1"}, Status: api.MemberStatus{Address: "192.0.2.9:7443"}})
	s.putCluster("shop", "v3", "192.0.2.5:6443")
	e.expect(resource.EndpointType)
	put(s, record.Members, &api.Member{ObjectMeta: metav1.ObjectMeta{Name: "m2"}, Status: api.MemberStatus{Address: "localhost:7444"}})
	e.expect(resource.EndpointType)
	if got := e.routes(); !strings.Contains(got, "6443, TCP 192.0.2.5 6443\n") || !strings.Contains(got, "TCP 127.0.0.1 7444") {
		t.Errorf("the new backends are missing:\n%s", got)
	}

	s.publish()
	e.expectAll()
	if got := e.routes(); strings.Contains(got, "-80") {
		t.Errorf("a port that went is still there:\n%s", got)
	}
	other := s.connect("default/shop", "0.0.0.0:7443")
	if other.expectAll(); !maps.Equal(other.accepted, e.accepted) {
		t.Errorf("the same content has the versions %v and %v", e.accepted, other.accepted)
	}
}

func TestARefusedPushIsNotRepeated(t *testing.T) {
	s := newSite(t)
	e := s.connect("default/shop", "")
	e.refusing = true
	e.expectAll()
	// The server takes requests in order, so by this answer it has acted on the refusals.
	_ = e.stream.Send(&discoveryv3.DiscoveryRequest{TypeUrl: resource.RouteType, VersionInfo: "outdated"})
	e.expect(resource.RouteType)
	s.putCluster("shop", "v1", "192.0.2.5:6443")
	if e.expect(resource.EndpointType); !strings.Contains(e.routes(), "192.0.2.5") {
		t.Error("the refused endpoints came again")
	}
}

func TestAManagerWithoutItsStoreSendsNothing(t *testing.T) {
	s := newSite(t)
	s.backend.Cut()
	if response, err := s.connect("default/shop", "").stream.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("got %v, %v", response, err)
	}
}
