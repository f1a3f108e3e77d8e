package podnet

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

func TestGatewayReachesPodsInEverySegmentAndIsNoNode(t *testing.T) {
	t.Parallel()
	for name, of := range map[string][]family{"IPv4": onlyIPv4, "IPv6": onlyIPv6, "dual stack": families} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			gateway, near, far := s.host(1, of...), s.host(1, of...), s.host(2, of...)
			// Forwarding stays on after a wipe, and brings routes of its own.
			gateway.Sh("echo 1 >/proc/sys/net/ipv6/conf/all/forwarding")
			before := gateway.state()
			plan(of, gateway, near, far)
			self := &gateway.plan.Peers[0]
			self.Group, self.PodCIDRs = api.GatewaysGroup, nil
			gateway.plan.Self = *self
			for _, h := range []*machine{gateway, near, far} {
				h.apply()
			}
			gateway.serve(webPort)
			for _, node := range []*machine{near, far} {
				pod := node.pod("on-" + node.name)
				for _, f := range of {
					gateway.reaches(pod, pod.address(f), webPort, gateway.address(f))
					pod.reaches(gateway, gateway.address(f), webPort, pod.address(f))
				}
			}
			if state := gateway.state(); strings.Contains(state, Bridge+":") || strings.Contains(state, "conflist") {
				t.Errorf("a gateway has a place for pods:\n%s", state)
			}
			gateway.Must(gateway.dirs.remove)
			if after := gateway.state(); after != before {
				t.Errorf("the gateway had\n%s\nand has\n%s", before, after)
			}
		})
	}
}

func TestScopeGuardsTheAPIPortOfControlPlaneHosts(t *testing.T) {
	const apiPort = 6443
	s := newSite(t)
	plane, worker, inside, outside := s.host(1, families...), s.host(2, families...), s.host(1, families...), s.host(2, families...)
	plan(families, plane, worker)
	plane.plan.Self.Group, plane.plan.Network.APIPort = api.ControlPlaneGroup, apiPort
	plane.plan.Front = &protocol.Front{SiteRanges: slices.Concat(inside.addresses, []netip.Prefix{single(inside.address(ipv4))})}
	plane.serve(apiPort)
	worker.apply()
	pod := worker.pod("client")
	for _, scope := range []api.Scope{api.ScopeSite, api.ScopePublic} {
		plane.plan.Front.APIScope = scope
		plane.apply()
		for _, f := range families {
			for _, client := range []*machine{plane, worker, pod, inside} {
				client.reaches(plane, plane.address(f), apiPort)
			}
			if scope == api.ScopeSite {
				outside.cannotReach(plane.address(f), apiPort)
			} else {
				outside.reaches(plane, plane.address(f), apiPort)
			}
		}
	}
}
