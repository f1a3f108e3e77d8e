package podnet

import (
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// routeMetric is above the usual ones, so Muster's routes stand beside the site's and never replace them.
const routeMetric = 2000

// route is one of Muster's routes. One without a link says that its range is unreachable.
type route struct {
	table       int
	to          netip.Prefix
	via, source netip.Addr
	link        int
	onLink      bool
}

func (r route) String() string {
	if r.via.IsValid() {
		return fmt.Sprintf("the route to %s via %s", r.to, r.via)
	}
	return fmt.Sprintf("the route to %s", r.to)
}

func (l layout) routes(on links) []route {
	routes := l.serviceRoutes(on)
	// What is sent to a block that no node has must not leave by the default route.
	for _, pods := range l.Network.PodCIDRs {
		routes = append(routes, route{table: unix.RT_TABLE_MAIN, to: pods.Masked()})
	}
	// The kernel makes a route for the bridge's address too, but not again after a flush.
	for _, block := range l.Self.PodCIDRs {
		routes = append(routes, route{table: unix.RT_TABLE_MAIN, to: block.Masked(), link: on.bridge.Attrs().Index})
	}
	for _, path := range l.paths {
		routes = append(routes, l.routesAlong(path, on)...)
	}
	return routes
}

func (l layout) routesAlong(p path, on links) []route {
	f := familyOf(p.block.Addr())
	toBlock := route{table: unix.RT_TABLE_MAIN, to: p.block.Masked()}
	if !p.tunnelled {
		toBlock.via, toBlock.source, toBlock.link = f.address(p.peer), f.address(l.Self), on.uplink.Attrs().Index
		return []route{toBlock}
	}
	toBlock.via, toBlock.link, toBlock.onLink = p.tunnelHop(), on.tunnel.Attrs().Index, f == ipv4
	if l.Self.IsGateway() {
		toBlock.source = f.address(l.Self)
	}
	if l.Self.IsGateway() || !f.address(p.peer).IsValid() {
		return []route{toBlock}
	}
	// Pods reach the peer host itself through the tunnel too: the site's routers do not know their addresses.
	toHost := toBlock
	toHost.table, toHost.to = podTable, single(f.address(p.peer))
	if p.peer.IsGateway() {
		return []route{toHost}
	}
	return []route{toBlock, toHost}
}

// serviceRoutes let a host without a default route dial a Service. The kernel wants some route
// before kube-proxy's rules can rewrite the destination; no packet takes it.
func (l layout) serviceRoutes(on links) (routes []route) {
	for _, services := range l.Network.ServiceCIDRs {
		r := route{table: unix.RT_TABLE_MAIN, to: services.Masked(), source: familyOf(services.Addr()).address(l.Self)}
		switch {
		case l.Self.IsGateway():
			continue
		case r.source.IsValid():
			r.link = on.uplink.Attrs().Index
		case on.bridge != nil:
			r.link = on.bridge.Attrs().Index
		default:
			continue
		}
		routes = append(routes, r)
	}
	return routes
}

func ensureRoutes(want []route) error {
	have, err := listRoutes()
	if err != nil {
		return err
	}
	return converge(have, want,
		func(r route) error { return netlink.RouteDel(r.message()) },
		func(r route) error { return netlink.RouteReplace(r.message()) })
}

func listRoutes() (routes []route, err error) {
	all, err := dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Protocol: routeProtocol},
			netlink.RT_FILTER_PROTOCOL|netlink.RT_FILTER_TABLE)
	})
	if err != nil {
		return nil, fmt.Errorf("listing routes: %w", err)
	}
	for _, found := range all {
		if found.Priority != routeMetric {
			continue
		}
		r := route{table: found.Table, to: toPrefix(found.Dst)}
		if found.Type != unix.RTN_UNREACHABLE {
			r.via, r.source, r.link = toAddr(found.Gw), toAddr(found.Src), found.LinkIndex
			r.onLink = found.Flags&unix.RTNH_F_ONLINK != 0
		}
		routes = append(routes, r)
	}
	return routes, nil
}

func (r route) message() *netlink.Route {
	message := &netlink.Route{
		Protocol: routeProtocol, Priority: routeMetric, Table: r.table,
		Dst: toIPNet(r.to), Gw: r.via.AsSlice(), Src: r.source.AsSlice(), LinkIndex: r.link,
	}
	switch {
	case r.link == 0:
		message.Type = unix.RTN_UNREACHABLE
	case r.onLink:
		message.Flags = unix.RTNH_F_ONLINK
	case !r.via.IsValid():
		message.Scope = netlink.SCOPE_LINK
	}
	return message
}

// rule sends what comes from one of this node's blocks with podMark through podTable first.
type rule struct{ from netip.Prefix }

func (r rule) String() string { return fmt.Sprintf("the routing rule for %s", r.from) }

func (l layout) rules() (rules []rule) {
	if l.hasTunnels() {
		for _, block := range l.Self.PodCIDRs {
			rules = append(rules, rule{block.Masked()})
		}
	}
	return rules
}

func ensureRules(want []rule) error {
	have, err := listRules()
	if err != nil {
		return err
	}
	return converge(have, want,
		func(r rule) error { return netlink.RuleDel(r.message()) },
		func(r rule) error { return netlink.RuleAdd(r.message()) })
}

func listRules() (rules []rule, err error) {
	all, err := dump(func() ([]netlink.Rule, error) { return netlink.RuleList(netlink.FAMILY_ALL) })
	if err != nil {
		return nil, fmt.Errorf("listing routing rules: %w", err)
	}
	for _, found := range all {
		if found.Table == podTable && found.Priority == podTable && found.Src != nil {
			rules = append(rules, rule{toPrefix(found.Src)})
		}
	}
	return rules, nil
}

func (r rule) message() *netlink.Rule {
	message := netlink.NewRule()
	message.Family, message.Src = familyOf(r.from.Addr()).number, toIPNet(r.from)
	message.Table, message.Priority, message.Protocol = podTable, podTable, routeProtocol
	message.Mark, message.Mask = podMark, new(uint32(podMark))
	return message
}
