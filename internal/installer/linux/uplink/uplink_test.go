//go:build linux

package uplink

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/server4"
	"github.com/vishvananda/netlink"

	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// site is a router with a manager behind it. The test's own namespace is the machine.
type site struct {
	*testenv.Namespace
	t       *testing.T
	log     *testenv.Log
	network Network
}

const managerURL = "https://198.51.100.1:7443"

func newSite(t *testing.T) *site {
	testenv.NeedRoot(t)
	testenv.Need(t, "ip")
	s := &site{Namespace: testenv.NewNamespace(t, "router"), t: t, log: testenv.NewLog(t)}
	s.network = Network{Log: s.log.Logger, ResolvConf: filepath.Join(t.TempDir(), "resolv.conf"), CardUp: func(string) {}}
	s.Sh("ip address add 198.51.100.1/32 dev lo; ip address add 2001:db8:1::1/128 dev lo")
	s.Must(func() error {
		listener, err := net.Listen("tcp", "[::]:7443")
		t.Cleanup(func() { _ = listener.Close() })
		return err
	})
	return s
}

func mac(card int) string { return fmt.Sprintf("52:54:00:00:00:%02x", card) }

// plug gives the machine a card. The router's port, portN, is down.
func (s *site) plug(card int) {
	add := fmt.Sprintf("link add card%d address %s type veth peer name port%[1]d netns %[3]s", card, mac(card), s.Path())
	if out, err := exec.Command("ip", strings.Fields(add)...).CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %s", err, out)
	}
	s.t.Cleanup(func() { s.Sh("ip link delete port%d", card) })
}

func (s *site) route(port string) {
	s.Sh("ip address add 192.0.2.1/24 dev %s; ip address add fe80::1/64 dev %[1]s; ip link set %[1]s up; ip route add 2001:db8::/64 dev %[1]s", port)
}

// connect returns a function that waits for the uplink, and checks that a manager can be dialled.
func (s *site) connect(config protocol.InstallerConfig) func(server string) protocol.Uplink {
	done := make(chan struct{})
	var uplink protocol.Uplink
	var err error
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	s.t.Cleanup(cancel)
	go func() {
		defer close(done)
		uplink, err = s.network.Connect(ctx, config)
	}()
	return func(server string) protocol.Uplink {
		s.t.Helper()
		if <-done; err != nil {
			s.t.Fatal(err)
		}
		s.awaitManager(server)
		return uplink
	}
}

func (s *site) awaitManager(server string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the manager can be dialled", func() error { return dialAny(s.t.Context(), []string{server}) })
}

func (s *site) wantResolver(want string) {
	s.t.Helper()
	if got, _ := os.ReadFile(s.network.ResolvConf); string(got) != want {
		s.t.Errorf("resolv.conf has %q, want %q", got, want)
	}
}

func addresses(card string) string {
	out, _ := exec.Command("ip", "-brief", "address", "show", card).Output()
	return string(out)
}

func static() protocol.Uplink {
	return protocol.Uplink{Address: netip.MustParsePrefix("192.0.2.10/24"), Gateway: netip.MustParseAddr("192.0.2.1")}
}

func TestWaitsForALateCardAndItsLink(t *testing.T) {
	s := newSite(t)
	s.plug(1)
	s.Sh("ip link set port1 up")
	uplink := static()
	uplink.MACs, uplink.Nameservers = []string{mac(2)}, []netip.Addr{netip.MustParseAddr("192.0.2.53")}
	connected := s.connect(protocol.InstallerConfig{MAC: mac(1), Uplink: uplink})
	s.log.Await("no card has the address " + mac(2))
	s.plug(2)
	s.log.Await("there is no link on " + mac(2))
	s.route("port2")
	if got := connected(managerURL); !slices.Equal(got.MACs, uplink.MACs) {
		t.Errorf("the uplink has %v", got.MACs)
	}
	s.wantResolver("nameserver 192.0.2.53\n")
}

func TestStaticIPv6OnTheCardThatBooted(t *testing.T) {
	s := newSite(t)
	s.plug(1)
	s.route("port1")
	uplink := protocol.Uplink{Address: netip.MustParsePrefix("2001:db8::10/64"), Gateway: netip.MustParseAddr("fe80::1")}
	if got := s.connect(protocol.InstallerConfig{MAC: mac(1), Uplink: uplink})("https://[2001:db8:1::1]:7443"); !slices.Equal(got.MACs, []string{mac(1)}) {
		t.Errorf("the uplink has %v", got.MACs)
	}
}

func TestFindsTheCardThatReachesAManager(t *testing.T) {
	s := newSite(t)
	for card := 1; card <= 3; card++ {
		s.plug(card)
	}
	// The first has no link, and the second leads nowhere.
	s.Sh("ip link set port2 arp off up")
	if err := os.WriteFile("/proc/sys/net/ipv4/neigh/card2/retrans_time_ms", []byte("100"), 0); err != nil {
		t.Fatal(err)
	}
	connected := s.connect(protocol.InstallerConfig{Servers: []string{managerURL}, Uplink: static()})
	s.log.Await(mac(2) + ": dial")
	s.route("port3")
	if got := connected(managerURL); !slices.Equal(got.MACs, []string{mac(3)}) {
		t.Errorf("the uplink has %v", got.MACs)
	}
	if got := addresses("card2"); strings.Contains(got, "192.0.2.10") {
		t.Errorf("the address stayed: %s", got)
	}
}

func TestLeasesRenewsAndMovesWhenRefused(t *testing.T) {
	s := newSite(t)
	s.plug(1)
	s.route("port1")
	var renewals, host atomic.Int32
	host.Store(20)
	answer := func(conn net.PacketConn, _ net.Addr, m *dhcpv4.DHCPv4) {
		if id := m.Options.Get(dhcpv4.OptionClientIdentifier); !slices.Equal(id, append([]byte{1}, m.ClientHWAddr...)) {
			t.Errorf("the client's ID is %x", id)
		}
		router, address := net.IPv4(192, 0, 2, 1), net.IPv4(192, 0, 2, byte(host.Load()))
		send := func(kind dhcpv4.MessageType, address net.IP) {
			reply, _ := dhcpv4.NewReplyFromRequest(m, dhcpv4.WithMessageType(kind), dhcpv4.WithYourIP(address), dhcpv4.WithLeaseTime(600),
				dhcpv4.WithOption(dhcpv4.OptServerIdentifier(router)), dhcpv4.WithGeneric(dhcpv4.OptionRenewTimeValue, []byte{0, 0, 0, 1}))
			if kind == dhcpv4.MessageTypeOffer && !address.IsUnspecified() {
				for _, option := range []dhcpv4.Option{
					dhcpv4.OptSubnetMask(net.CIDRMask(24, 32)), dhcpv4.OptRouter(router), dhcpv4.OptDNS(router), dhcpv4.OptDomainName("example.com\n;x"),
				} {
					reply.UpdateOption(option)
				}
			}
			_, _ = conn.WriteTo(reply.ToBytes(), &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ClientPort})
		}
		switch {
		case m.MessageType() == dhcpv4.MessageTypeDiscover:
			// A boot server answers first.
			send(dhcpv4.MessageTypeOffer, net.IPv4zero)
			send(dhcpv4.MessageTypeOffer, address)
		case m.ClientIPAddr.Equal(address):
			renewals.Add(1)
			fallthrough
		case m.RequestedIPAddress().Equal(address):
			send(dhcpv4.MessageTypeAck, address)
		default:
			send(dhcpv4.MessageTypeNak, net.IPv4zero)
		}
	}
	s.Must(func() error {
		server, err := server4.NewServer("port1", nil, answer)
		if err == nil {
			t.Cleanup(func() { _ = server.Close() })
			go func() { _ = server.Serve() }()
		}
		return err
	})

	s.connect(protocol.InstallerConfig{MAC: mac(1)})(managerURL)
	s.wantResolver("nameserver 192.0.2.1\nsearch example.com\n")
	testenv.Until(t, "the lease is renewed", func() bool { return renewals.Load() > 0 })
	host.Store(21)
	testenv.Until(t, "the card has only the new address", func() bool {
		got := addresses("card1")
		return strings.Contains(got, "192.0.2.21/24") && !strings.Contains(got, "192.0.2.20")
	})
	s.awaitManager(managerURL)
}

// Where the kernel has no bonds or VLANs, only the test in a virtual machine shows them.
func TestVLANOnABondWithOneCardMissing(t *testing.T) {
	s := newSite(t)
	s.plug(2)
	if err := s.Inside(func() error {
		return exec.Command("sh", "-ec", "ip link add probe type bond; ip link add tagged link port2 type vlan id 40").Run()
	}); err != nil {
		t.Skip("this kernel has no bonds or VLANs")
	}
	s.Sh("ip link set port2 up")
	s.route("tagged")
	uplink := static()
	uplink.MACs, uplink.BondMode, uplink.VLAN = []string{mac(1), mac(2)}, "active-backup", 40
	t.Cleanup(func() { _ = prepare(protocol.Uplink{}) })
	if got := s.connect(protocol.InstallerConfig{Uplink: uplink})(managerURL); !slices.Equal(got.MACs, uplink.MACs) {
		t.Errorf("the uplink has %v", got.MACs)
	}
	s.plug(1)
	testenv.Until(t, "the late card is in the bond", func() bool {
		link, err := netlink.LinkByName("card1")
		return err == nil && link.Attrs().MasterIndex != 0
	})
}
