package podnet

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/muster/muster/internal/protocol"
)

const (
	etcd    = protocol.EtcdClientPort
	etcdBus = protocol.EtcdPeerPort
	kubelet = protocol.KubeletPort
	ssh     = 22
)

func TestTenantsWithTheSameRangesAreKeptApart(t *testing.T) {
	t.Parallel()
	for _, f := range families {
		t.Run(f.nft, func(t *testing.T) {
			s := newSite(t)
			ours, peer, remote, theirs := s.host(1, f), s.host(1, f), s.host(2, f), s.host(1, f)
			cluster([]family{f}, peer, ours, remote)
			cluster([]family{f}, theirs)
			web, theirPod := ours.pod("web", 80), theirs.pod("their-pod")
			ours.serve(etcd, etcdBus, kubelet, ssh)
			service := gatewayOf(f.pick(ours.plan.Network.ServiceCIDRs))
			ours.Sh(`nft 'table %[1]s proxy { chain in { type nat hook prerouting priority -100
				%[1]s daddr %[2]s dnat to %[3]s; tcp dport 30080 dnat to %[4]s; }; }'`,
				f.nft, service, web.address(f), netip.AddrPortFrom(web.address(f), webPort))

			for _, member := range []*machine{peer, remote} {
				member.reaches(ours, ours.address(f), etcd)
				member.reaches(ours, ours.address(f), etcdBus)
				member.reaches(ours, ours.address(f), kubelet)
			}
			for _, pod := range []*machine{web, peer.pod("near"), remote.pod("far")} {
				pod.reaches(ours, ours.address(f), kubelet)
				pod.cannotReach(ours.address(f), etcd, etcdBus)
			}
			ours.pod("neighbour").reaches(web, service, webPort)

			theirs.Sh("ip route add %s via %s; ip route add %s via %[2]s", web.address(f), ours.address(f), service)
			for _, stranger := range []*machine{theirs, theirPod} {
				stranger.reaches(web, ours.address(f), 80)
				stranger.reaches(web, ours.address(f), 30080)
				stranger.reaches(ours, ours.address(f), ssh)
				stranger.cannotReach(ours.address(f), etcd, etcdBus, kubelet)
				stranger.cannotReach(web.address(f), webPort)
				stranger.cannotReach(service, webPort)
			}
		})
	}
}

// arrives reports whether a datagram from sender gets to the receiver. One from witness, sent later, must.
func arrives(sender, witness, receiver *machine, to netip.AddrPort) bool {
	var conn net.PacketConn
	receiver.Must(func() (err error) {
		conn, err = net.ListenPacket("udp", to.String())
		return err
	})
	defer conn.Close()
	heard := map[string]bool{}
	for deadline := time.Now().Add(20 * time.Second); !heard[witness.name]; {
		if time.Now().After(deadline) {
			receiver.t.Fatalf("%s does not hear %s at %s", receiver.name, witness.name, to)
		}
		for _, m := range []*machine{sender, witness} {
			m.Must(func() error {
				out, err := net.Dial("udp", to.String())
				if err != nil {
					return err
				}
				defer out.Close()
				_, err = out.Write([]byte(m.name))
				return err
			})
		}
		_ = conn.SetDeadline(time.Now().Add(150 * time.Millisecond))
		buffer := make([]byte, 64)
		for n, _, err := conn.ReadFrom(buffer); err == nil; n, _, err = conn.ReadFrom(buffer) {
			heard[string(buffer[:n])] = true
		}
	}
	return heard[sender.name]
}

func TestVXLANPortIsForTheClustersHostsOnly(t *testing.T) {
	s := newSite(t)
	ours, peer, stranger := s.host(1, families...), s.host(1, families...), s.host(1, families...)
	cluster(families, ours, peer)
	for _, f := range families {
		if arrives(stranger, peer, ours, netip.AddrPortFrom(ours.address(f), VXLANPort)) {
			t.Errorf("a stranger reaches the VXLAN port at %s", ours.address(f))
		}
	}
}

// The other tenant's pod has an address that is also ours, and its host has been given a route to our pod.
func TestAnotherTenantsPodAddressesAreNotTakenForOurs(t *testing.T) {
	s := newSite(t)
	ours, near, far := s.host(1, families...), s.host(1, families...), s.host(2, families...)
	cluster(families, ours, near, far)
	web, witness := ours.pod("web"), near.pod("witness")

	theirs := []*machine{s.host(1, families...), s.host(1, families...), s.host(1, families...), s.host(1, families...)}
	cluster(families, theirs...)
	for i, block := range []string{"this node's", "a neighbour's", "a distant node's", "no node's"} {
		theirPod := theirs[i].pod("their-pod")
		for _, f := range families {
			theirs[i].Sh("ip route add %s via %s", web.address(f), ours.address(f))
			if theirPod.address(f) == web.address(f) {
				theirPod = theirs[i].pod("their-second-pod")
				theirPod.Sh("ip route add %s via %s", web.address(ipv4), gatewayOf(theirPod.addresses[0]))
				theirPod.Sh("ip route add %s via %s", web.address(ipv6), gatewayOf(theirPod.addresses[1]))
			}
			theirPod.cannotReach(web.address(f), webPort)
			// Within a segment, an address is all that tells hosts apart. Only the answer cannot get back.
			if block != "a neighbour's" && arrives(theirPod, witness, web, netip.AddrPortFrom(web.address(f), webPort)) {
				t.Errorf("another tenant's pod reaches %s from an address in %s block", web.address(f), block)
			}
		}
	}
}

func TestFirewallFollowsMembership(t *testing.T) {
	s := newSite(t)
	ours, other := s.host(1, ipv4), s.host(2, ipv4)
	ours.serve(etcd)
	cluster(onlyIPv4, ours)
	other.cannotReach(ours.address(ipv4), etcd)
	cluster(onlyIPv4, ours, other)
	other.reaches(ours, ours.address(ipv4), etcd)
	cluster(onlyIPv4, ours)
	other.cannotReach(ours.address(ipv4), etcd)
}

func TestAHostWithSeveralAddressesStillReachesEtcd(t *testing.T) {
	s := newSite(t)
	ours, other := s.host(1, ipv6), s.host(1, ipv6)
	cluster(onlyIPv6, ours, other)
	ours.serve(etcd, webPort)
	other.Sh("ip addr add fd77:1::99/64 dev eth0 nodad; ip route add %s dev eth0 src fd77:1::99", ours.address(ipv6))
	other.reaches(ours, ours.address(ipv6), webPort, netip.MustParseAddr("fd77:1::99"))
	other.reaches(ours, ours.address(ipv6), etcd, other.address(ipv6))
}

func TestTheTrialOfTheKernelLeavesNothing(t *testing.T) {
	requireNetworkTools(t)
	h := newMachine(t, "host")
	var lacks string
	h.Must(func() (err error) { lacks, err = Unsupported(t.Context()); return err })
	if rules := h.Sh("nft list ruleset"); lacks != "" || rules != "" {
		t.Errorf("found %q and left %q", lacks, rules)
	}
}
