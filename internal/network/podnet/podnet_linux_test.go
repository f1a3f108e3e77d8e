package podnet

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func requireNetworkTools(t testing.TB) {
	testenv.NeedRoot(t)
	testenv.Need(t, "ip", "nft", "iptables", "conntrack", "busybox", pluginDir+"/bridge")
}

var (
	onlyIPv4 = []family{ipv4}
	onlyIPv6 = []family{ipv6}
)

func TestPodsReachPodsAndHostsUnderTheirOwnAddresses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		hosts, pods []family
		mtu         int
	}{
		"IPv4":                          {onlyIPv4, onlyIPv4, 1450},
		"IPv6":                          {onlyIPv6, onlyIPv6, 1430},
		"dual stack":                    {families, families, 1450},
		"dual-stack pods on IPv4 hosts": {onlyIPv4, families, 1450},
		"dual-stack pods on IPv6 hosts": {onlyIPv6, families, 1430},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			home, near, far := s.host(1, c.hosts...), s.host(1, c.hosts...), s.host(2, c.hosts...)
			cluster(c.pods, home, near, far)
			client := home.pod("client")
			if link := client.Sh("ip link show eth0"); !strings.Contains(link, fmt.Sprintf("mtu %d ", c.mtu)) {
				t.Errorf("want an MTU of %d: %s", c.mtu, link)
			}
			for _, h := range []*machine{home, near, far} {
				server := h.pod("on-" + h.name)
				h.serve(webPort)
				for _, f := range c.pods {
					client.reaches(server, server.address(f), webPort, client.address(f))
					home.reaches(server, server.address(f), webPort)
					// The size of the largest packet, less the IPv6 and ICMP headers.
					client.Sh("busybox ping -c1 -W20 -s %d %s", c.mtu-48, server.address(f))
				}
				for _, f := range c.hosts {
					client.reaches(h, h.address(f), webPort, client.address(f))
				}
			}
			s.serve(webPort)
			for _, f := range c.hosts {
				client.reaches(s.machine, s.address(f), webPort, home.address(f))
				for h, link := range map[*machine]string{near: "eth0", far: Tunnel} {
					if route := home.Sh("ip route get %s", gatewayOf(f.pick(h.plan.Self.PodCIDRs))); !strings.Contains(route, "dev "+link) {
						t.Errorf("want %s's pods reached over %s: %s", h.name, link, route)
					}
				}
			}
		})
	}
}

func TestServiceAddressesNeedNoDefaultRoute(t *testing.T) {
	s := newSite(t)
	for _, ownCNI := range []bool{false, true} {
		h := s.host(1, families...)
		h.Sh("ip route del default; ip -6 route del default")
		plan(families, h)
		h.plan.Network.OwnCNI = ownCNI
		h.apply()
		h.serve(webPort)
		for _, f := range families {
			service := gatewayOf(f.pick(h.plan.Network.ServiceCIDRs))
			h.Sh("nft 'table %[1]s proxy { chain out { type nat hook output priority -100; %[1]s daddr %s dnat to %s; }; }'", f.nft, service, h.address(f))
			h.reaches(h, service, webPort)
		}
	}
}

func TestPodsReachTheDNSAddressAndItIsNeverASource(t *testing.T) {
	s := newSite(t)
	for _, f := range families {
		h, neighbour := s.host(1, f), s.host(1, f)
		cluster([]family{f}, h)
		h.serve(53)
		dns := h.plan.Network.DNSAddress()
		client := h.pod("client")
		client.reaches(h, dns, 53)
		client.reaches(h, h.plan.Network.KubeDNSAddress(), 53)
		h.reaches(h, h.plan.Network.KubeDNSAddress(), 53)
		neighbour.Sh("ip route add %s via %s", h.plan.Network.KubeDNSAddress(), h.address(f))
		neighbour.cannotReach(h.plan.Network.KubeDNSAddress(), 53)
		neighbour.Sh("ip route add %s via %s", dns, h.address(f))
		neighbour.cannotReach(dns, 53)
		if address := h.Sh("ip -o addr show to %s", dns); !strings.Contains(address, "scope host") && !strings.Contains(address, "deprecated") {
			t.Errorf("the DNS address may be chosen as a source: %s", address)
		}
	}
}

func TestOwnCNIGetsNoPodNetwork(t *testing.T) {
	s := newSite(t)
	a, b, stranger := s.host(1, ipv4), s.host(2, ipv4), s.host(1, ipv4)
	plan(onlyIPv4, a, b)
	a.plan.Network.OwnCNI = true
	a.apply()
	for _, trace := range []string{Bridge + ":", Tunnel + ":", "conflist", "10.244.1.0", "masquerade"} {
		if state := a.state(); strings.Contains(state, trace) {
			t.Errorf("found %s in:\n%s", trace, state)
		}
	}
	a.serve(2379, 53)
	a.reaches(a, a.plan.Network.DNSAddress(), 53)
	b.reaches(a, a.address(ipv4), 2379)
	stranger.cannotReach(a.address(ipv4), 2379)
}

func TestApplyWritesNothingWhenNothingIsAmiss(t *testing.T) {
	s := newSite(t)
	h := s.host(1, families...)
	cluster(families, h, s.host(1, families...), s.host(2, families...))
	h.pod("web", 80)
	h.apply()

	var changes *nl.NetlinkSocket
	h.Must(func() (err error) {
		changes, err = nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE, unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV6_RULE, unix.RTNLGRP_IPV4_IFADDR)
		return err
	})
	defer changes.Close()
	written := func() string {
		return h.Sh("nft -a list table inet muster; stat -c '%%i %%y' %s", h.dirs.conflistPath())
	}
	before := written()
	h.apply()
	if diff := cmp.Diff(before, written()); diff != "" {
		t.Errorf("rewritten:\n%s", diff)
	}
	const markerTable = 99
	h.Sh("ip rule add lookup %d", markerTable)
	for {
		messages, _, err := changes.Receive()
		if err != nil {
			t.Fatal(err)
		}
		for _, message := range messages {
			header := nl.DeserializeRtMsg(message.Data)
			if message.Header.Type == unix.RTM_NEWRULE && header.Table == markerTable {
				return
			}
			// The kernel may still be adding its own routes for the pod's link.
			if header.Family != netlink.FAMILY_V6 || header.Protocol != unix.RTPROT_KERNEL {
				t.Fatalf("Apply caused a netlink event of type %d: %+v", message.Header.Type, header)
			}
		}
	}
}

func TestApplyRepairs(t *testing.T) {
	s := newSite(t)
	h, near, far := s.host(1, families...), s.host(1, families...), s.host(2, families...)
	cluster(families, h, near, far)
	web, others := h.pod("web", 80), []*machine{near.pod("near"), far.pod("far")}
	s.serve(webPort)
	firewall := h.Sh("nft list table inet muster")
	for _, damage := range []string{
		"nft flush ruleset",
		"nft flush table inet muster",
		"nft insert rule inet muster ports accept",
		"nft 'add table inet muster { flags dormant; }'",
		"nft 'add chain inet muster ports { policy drop; }'",
		"iptables -t nat -F; ip6tables -t nat -F",
		"ip route flush proto 109 table all; ip -6 route flush proto 109 table all",
		"ip route flush dev muster0; ip -6 route flush dev muster0 root fd44::/48",
		"ip rule del priority 7445; ip -6 rule del priority 7445",
		"ip link del muster-vxlan",
		"ip link set muster-vxlan down; ip link set muster0 down",
		"ip neigh flush dev muster-vxlan nud permanent; bridge fdb del " + macOf(far.name, Tunnel).String() + " dev muster-vxlan",
		"ip addr flush dev muster0 scope global; ip addr del 169.254.20.10/32 dev lo",
		"echo 0 >/proc/sys/net/ipv4/ip_forward; echo 0 >/proc/sys/net/ipv6/conf/all/forwarding",
	} {
		t.Log(damage)
		h.Sh("%s", damage)
		h.apply()
		for _, f := range families {
			for _, other := range others {
				other.reaches(web, web.address(f), webPort, other.address(f))
			}
			far.reaches(web, h.address(f), 80)
			web.reaches(s.machine, s.address(f), webPort, h.address(f))
			web.reaches(others[1], others[1].address(f), webPort)
		}
		if diff := cmp.Diff(firewall, h.Sh("nft list table inet muster")); diff != "" {
			t.Fatalf("the firewall is not as it was:\n%s", diff)
		}
		if rules := h.Sh("ip rule; ip -6 rule; ip addr show lo"); strings.Count(rules, "lookup 7445") != 2 || !strings.Contains(rules, "169.254.20.10") {
			t.Fatalf("a rule or the DNS address is missing:\n%s", rules)
		}
	}
}

func TestRoutesAndTunnelsFollowMembership(t *testing.T) {
	s := newSite(t)
	h, near, far := s.host(1, families...), s.host(1, families...), s.host(2, families...)
	cluster(families, h)
	client := h.pod("client")
	alone := h.Sh("ip route show table all proto 109; ip rule; ip -6 rule; ip -br link")

	cluster(families, h, far)
	server := far.pod("server")
	client.reaches(server, server.address(ipv6), webPort)

	// The block passes to another host, and so to another tunnel end.
	successor := s.host(2, families...)
	cluster(families, h, successor, near)
	server = successor.pod("successor")
	for _, f := range families {
		client.reaches(server, server.address(f), webPort)
	}

	cluster(families, h)
	if diff := cmp.Diff(alone, h.Sh("ip route show table all proto 109; ip rule; ip -6 rule; ip -br link")); diff != "" {
		t.Errorf("left of the hosts that went:\n%s", diff)
	}
}

func TestForwardingKeepsRoutesFromRouterAdvertisements(t *testing.T) {
	h := newSite(t).host(1, ipv6)
	h.Sh("echo 1 >/proc/sys/net/ipv6/conf/eth0/accept_ra")
	cluster(onlyIPv6, h)
	if got := strings.Fields(h.Sh("cd /proc/sys/net/ipv6/conf; cat eth0/accept_ra muster0/accept_ra")); got[0] != "2" || got[1] != "0" {
		t.Errorf("accept_ra of the uplink and of the bridge is %v, want 2 and 0", got)
	}
}

func TestApplySaysWhatItCannotDo(t *testing.T) {
	s := newSite(t)
	h := s.host(1, ipv4)
	plan(onlyIPv4, h, s.host(2, ipv6))
	if err := h.Inside(func() error { return h.dirs.apply(h.plan) }); err == nil || !strings.Contains(err.Error(), "no way to the pods of h2") {
		t.Errorf("with a peer of another IP family: %v", err)
	}
	h.plan.Self.Addresses = []netip.Prefix{netip.MustParsePrefix("10.77.1.99/24")}
	if err := h.Inside(func() error { return h.dirs.apply(h.plan) }); err == nil || !strings.Contains(err.Error(), "no interface has 10.77.1.99") {
		t.Errorf("with an address that the host has lost: %v", err)
	}
}
