package xds

import (
	"net/netip"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	matcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	tcpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	udpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/udp/udp_proxy/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/muster/muster/api"
)

// listener enforces the scope itself, since the cluster sees only Envoy's address. It names no backend:
// a changed listener drains its connections.
func (s service) listener(siteRanges []netip.Prefix) *listenerv3.Listener {
	// An address may be on this Envoy's machine only after a failover.
	listener := &listenerv3.Listener{Name: s.name, Address: socketAddress(s.listen, s.protocol), Freebind: wrapperspb.Bool(!s.listen.Addr().IsUnspecified())}
	var admitted []netip.Prefix
	if s.scope != api.ScopePublic {
		admitted = siteRanges
	}
	if s.protocol == api.UDP {
		proxy := &udpv3.UdpProxyConfig{StatPrefix: s.name, RouteSpecifier: &udpv3.UdpProxyConfig_Matcher{Matcher: udpRoute(s.name, admitted)}}
		listener.ListenerFilters = []*listenerv3.ListenerFilter{{
			Name: "envoy.filters.udp_listener.udp_proxy", ConfigType: &listenerv3.ListenerFilter_TypedConfig{TypedConfig: pack(proxy)},
		}}
		return listener
	}
	match := &listenerv3.FilterChainMatch{}
	for _, prefix := range admitted {
		match.SourcePrefixRanges = append(match.SourcePrefixRanges, &corev3.CidrRange{AddressPrefix: prefix.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(prefix.Bits()))})
	}
	proxy := &tcpv3.TcpProxy{StatPrefix: s.name, ClusterSpecifier: &tcpv3.TcpProxy_Cluster{Cluster: s.name}}
	listener.FilterChains = []*listenerv3.FilterChain{{FilterChainMatch: match, Filters: []*listenerv3.Filter{{
		Name: "envoy.filters.network.tcp_proxy", ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: pack(proxy)},
	}}}}
	return listener
}

// udpRoute leads the admitted sources, or all if there are none, to a cluster. Envoy drops a datagram that has no route.
func udpRoute(cluster string, admitted []netip.Prefix) *matcherv3.Matcher {
	route := &matcherv3.Matcher_OnMatch{OnMatch: &matcherv3.Matcher_OnMatch_Action{
		Action: &xdscorev3.TypedExtensionConfig{Name: "route", TypedConfig: pack(&udpv3.Route{Cluster: cluster})},
	}}
	if len(admitted) == 0 {
		return &matcherv3.Matcher{OnNoMatch: route}
	}
	sources := &matcherv3.IPMatcher_IPRangeMatcher{OnMatch: route}
	for _, prefix := range admitted {
		sources.Ranges = append(sources.Ranges, &xdscorev3.CidrRange{AddressPrefix: prefix.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(prefix.Bits()))})
	}
	return &matcherv3.Matcher{MatcherType: &matcherv3.Matcher_MatcherTree_{MatcherTree: &matcherv3.Matcher_MatcherTree{
		Input: &xdscorev3.TypedExtensionConfig{Name: "envoy.matching.inputs.source_ip", TypedConfig: pack(&inputsv3.SourceIPInput{})},
		TreeType: &matcherv3.Matcher_MatcherTree_CustomMatch{CustomMatch: &xdscorev3.TypedExtensionConfig{
			Name: "sources", TypedConfig: pack(&matcherv3.IPMatcher{RangeMatchers: []*matcherv3.IPMatcher_IPRangeMatcher{sources}}),
		}},
	}}}
}
