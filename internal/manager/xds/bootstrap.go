package xds

import (
	"fmt"
	"net"
	"strconv"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const discoveryCluster = "muster-xds"

// Bootstrap is what an Envoy starts with.
type Bootstrap struct {
	// Node names the Envoy in the managers' logs.
	Node      string
	Selection Selection
	// Servers are managers or their front door, as host:port.
	Servers []string
	// Authority is the site's, as PEM, and Client is signed by it.
	Authority string
	Client    pki.Pair
}

// YAML returns the file for `envoy -c`. It holds the private key.
func (b Bootstrap) YAML() ([]byte, error) {
	managers, err := b.cluster()
	if err != nil {
		return nil, err
	}
	encoded, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(&bootstrapv3.Bootstrap{
		Node:            &corev3.Node{Id: b.Node, Cluster: "muster", Metadata: b.Selection.metadata()},
		StaticResources: &bootstrapv3.Bootstrap_StaticResources{Clusters: []*clusterv3.Cluster{managers}},
		DynamicResources: &bootstrapv3.Bootstrap_DynamicResources{CdsConfig: overADS(), LdsConfig: overADS(), AdsConfig: &corev3.ApiConfigSource{
			ApiType: corev3.ApiConfigSource_GRPC, TransportApiVersion: corev3.ApiVersion_V3, SetNodeOnFirstMessageOnly: true,
			GrpcServices: []*corev3.GrpcService{{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: discoveryCluster}}}},
		}},
	})
	if err != nil {
		return nil, err
	}
	return yaml.JSONToYAML(encoded)
}

func (b Bootstrap) cluster() (*clusterv3.Cluster, error) {
	var addresses []*corev3.Address
	for _, server := range b.Servers {
		host, portText, _ := net.SplitHostPort(server)
		port, err := strconv.ParseUint(portText, 10, 16)
		if err != nil {
			return nil, fmt.Errorf("the manager's address %q is not HOST:PORT", server)
		}
		addresses = append(addresses, hostAndPort(host, uint16(port)))
	}
	// Pings find a frozen manager, whose stream would otherwise just fall silent.
	http2 := &httpv3.HttpProtocolOptions{UpstreamProtocolOptions: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_{
		ExplicitHttpConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig{ProtocolConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{
			Http2ProtocolOptions: &corev3.Http2ProtocolOptions{ConnectionKeepalive: &corev3.KeepaliveSettings{
				Interval: durationpb.New(5 * time.Second), Timeout: durationpb.New(5 * time.Second),
			}},
		}},
	}}
	return &clusterv3.Cluster{
		Name: discoveryCluster, ConnectTimeout: durationpb.New(5 * time.Second),
		ClusterDiscoveryType:          &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STRICT_DNS},
		LoadAssignment:                assignment(discoveryCluster, addresses),
		TypedExtensionProtocolOptions: map[string]*anypb.Any{"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": pack(http2)},
		TransportSocket:               tlsSocket(b.security()),
	}, nil
}

func (b Bootstrap) security() *tlsv3.UpstreamTlsContext {
	inline := func(text string) *corev3.DataSource {
		return &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: text}}
	}
	return &tlsv3.UpstreamTlsContext{Sni: protocol.ServerName, CommonTlsContext: &tlsv3.CommonTlsContext{
		AlpnProtocols:   []string{"h2"},
		TlsParams:       &tlsv3.TlsParameters{TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3},
		TlsCertificates: []*tlsv3.TlsCertificate{{CertificateChain: inline(b.Client.Certificate), PrivateKey: inline(b.Client.Key)}},
		ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: &tlsv3.CertificateValidationContext{
			TrustedCa: inline(b.Authority),
			MatchTypedSubjectAltNames: []*tlsv3.SubjectAltNameMatcher{{
				SanType: tlsv3.SubjectAltNameMatcher_DNS, Matcher: &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: protocol.ServerName}},
			}},
		}},
	}}
}
