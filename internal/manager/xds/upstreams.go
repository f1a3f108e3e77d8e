package xds

import (
	"net/netip"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/muster/muster/api"
)

// mostConnections replaces Envoy's default of 1,024, which the watches of a large cluster would pass.
const mostConnections = 1 << 20

// cluster depends on nothing that can change under one name, since Envoy rebuilds a changed cluster and waits for its endpoints.
func (s service) cluster() *clusterv3.Cluster {
	cluster := &clusterv3.Cluster{
		Name: s.name, ConnectTimeout: durationpb.New(2 * time.Second),
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
		EdsClusterConfig:     &clusterv3.Cluster_EdsClusterConfig{EdsConfig: overADS()},
		CircuitBreakers: &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
			MaxConnections: wrapperspb.UInt32(mostConnections), MaxPendingRequests: wrapperspb.UInt32(mostConnections),
		}}},
		IgnoreHealthOnHostRemoval: true,
		// Only when no backend passes its check are all of them tried.
		CommonLbConfig: &clusterv3.Cluster_CommonLbConfig{HealthyPanicThreshold: &typev3.Percent{Value: 1}},
	}
	check := &corev3.HealthCheck{
		Timeout: durationpb.New(2 * time.Second), Interval: durationpb.New(time.Second), NoTrafficInterval: durationpb.New(5 * time.Second),
		UnhealthyThreshold: wrapperspb.UInt32(2), HealthyThreshold: wrapperspb.UInt32(1),
		HealthChecker: &corev3.HealthCheck_TcpHealthCheck_{TcpHealthCheck: &corev3.HealthCheck_TcpHealthCheck{}},
	}
	if s.checked {
		// Clients' TLS passes through, so only the check gets a TLS socket.
		onlyChecks := &structpb.Struct{Fields: map[string]*structpb.Value{"readyz": structpb.NewBoolValue(true)}}
		cluster.TransportSocketMatches = []*clusterv3.Cluster_TransportSocketMatch{{Name: "readyz", Match: onlyChecks, TransportSocket: tlsSocket(&tlsv3.UpstreamTlsContext{})}}
		check.TransportSocketMatchCriteria = onlyChecks
		check.HealthChecker = &corev3.HealthCheck_HttpHealthCheck_{HttpHealthCheck: &corev3.HealthCheck_HttpHealthCheck{Host: "localhost", Path: "/readyz"}}
	}
	if s.protocol == api.TCP {
		cluster.HealthChecks = []*corev3.HealthCheck{check}
	}
	return cluster
}

func (s service) endpoints() *endpointv3.ClusterLoadAssignment {
	var addresses []*corev3.Address
	for _, backend := range s.backends {
		addresses = append(addresses, socketAddress(backend, s.protocol))
	}
	return assignment(s.name, addresses)
}

func assignment(cluster string, addresses []*corev3.Address) *endpointv3.ClusterLoadAssignment {
	group := &endpointv3.LocalityLbEndpoints{}
	for _, address := range addresses {
		group.LbEndpoints = append(group.LbEndpoints, &endpointv3.LbEndpoint{
			HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: address}},
		})
	}
	return &endpointv3.ClusterLoadAssignment{ClusterName: cluster, Endpoints: []*endpointv3.LocalityLbEndpoints{group}}
}

func socketAddress(address netip.AddrPort, protocol api.Protocol) *corev3.Address {
	socket := hostAndPort(address.Addr().String(), address.Port())
	if protocol == api.UDP {
		socket.GetSocketAddress().Protocol = corev3.SocketAddress_UDP
	}
	return socket
}

func hostAndPort(host string, port uint16) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: host, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(port)},
	}}}
}

func overADS() *corev3.ConfigSource {
	return &corev3.ConfigSource{ResourceApiVersion: corev3.ApiVersion_V3, ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}}}
}

func tlsSocket(context *tlsv3.UpstreamTlsContext) *corev3.TransportSocket {
	return &corev3.TransportSocket{Name: "envoy.transport_sockets.tls", ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: pack(context)}}
}

// pack can fail only on text that is not UTF-8, and every name here has been validated.
func pack(message proto.Message) *anypb.Any {
	packed := &anypb.Any{}
	_ = anypb.MarshalFrom(packed, message, proto.MarshalOptions{Deterministic: true})
	return packed
}
