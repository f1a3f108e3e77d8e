package netboot

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
)

const patience = 90 * time.Second

var broadcast = netip.AddrPortFrom(everyone, dhcpPort)

type dhcpClient struct {
	*site
	socket *net.UDPConn
}

func (s *site) dhcpClient(bridge, address string) dhcpClient {
	c := dhcpClient{site: s}
	s.machine(bridge, "", address).Must(func() (err error) {
		c.socket, err = listenOnLink(bridge, netip.AddrPortFrom(netip.IPv4Unspecified(), clientPort), false)
		return err
	})
	s.Cleanup(func() { _ = c.socket.Close() })
	return c
}

func pxe(kind iana.Arch) dhcpv4.Modifier { return class(pxeClass, kind) }

func class(name string, kind iana.Arch) dhcpv4.Modifier {
	return func(d *dhcpv4.DHCPv4) {
		d.UpdateOption(dhcpv4.OptClassIdentifier(fmt.Sprintf("%s:Arch:%05d:UNDI:003016", name, uint16(kind))))
		d.UpdateOption(dhcpv4.OptClientArch(kind))
	}
}

var (
	uefi      = pxe(iana.EFI_X86_64)
	asRequest = dhcpv4.WithMessageType(dhcpv4.MessageTypeRequest)
)

func requesting(address, server string) dhcpv4.Modifier {
	return func(d *dhcpv4.DHCPv4) {
		asRequest(d)
		d.UpdateOption(dhcpv4.OptRequestedIPAddress(net.ParseIP(address)))
		if server != "" {
			d.UpdateOption(dhcpv4.OptServerIdentifier(net.ParseIP(server)))
		}
	}
}

func (c dhcpClient) discover(mac string, changes ...dhcpv4.Modifier) *dhcpv4.DHCPv4 {
	hardware, err := net.ParseMAC(mac)
	c.check(err)
	request, err := dhcpv4.NewDiscovery(hardware, changes...)
	c.check(err)
	return request
}

func (c dhcpClient) send(to netip.AddrPort, packet []byte) {
	_, err := c.socket.WriteToUDPAddrPort(packet, to)
	c.check(err)
}

func (c dhcpClient) receive() *dhcpv4.DHCPv4 {
	c.Helper()
	packet := make([]byte, 1500)
	c.check(c.socket.SetReadDeadline(time.Now().Add(patience)))
	n, err := c.socket.Read(packet)
	c.check(err)
	reply, err := dhcpv4.FromBytes(packet[:n])
	c.check(err)
	return reply
}

// ask fails if the next packet answers anything else. A server answers in order, so all that was sent before has had no answer.
func (c dhcpClient) ask(to netip.AddrPort, request *dhcpv4.DHCPv4) *dhcpv4.DHCPv4 {
	c.Helper()
	c.send(to, request.ToBytes())
	reply := c.receive()
	if reply.TransactionID != request.TransactionID {
		c.Fatalf("an earlier packet has had the answer %s", reply.Summary())
	}
	return reply
}

func (c dhcpClient) expect(reply *dhcpv4.DHCPv4, want string) {
	c.Helper()
	got := strings.Join(strings.Fields(fmt.Sprintln(reply.MessageType(), reply.YourIPAddr, "from", reply.ServerIdentifier(), reply.ClassIdentifier(), reply.BootFileName)), " ")
	if got != want {
		c.Errorf("the answer is %q, not %q", got, want)
	}
	if reply.BootFileNameOption() != reply.BootFileName || reply.BootFileName != "" && (!reply.ServerIPAddr.Equal(reply.ServerIdentifier()) || reply.TFTPServerName() != reply.ServerIPAddr.String()) {
		c.Errorf("the header and the options disagree in %s", reply.Summary())
	}
}

const ownShim = "PXEClient 52-54-00-00-00-01/shimx64.efi"

func TestAProxyNamesEachFirmwaresLoader(t *testing.T) {
	s := newSite(t)
	s.serve(DHCPProxy)
	s.makeDue(dueMAC)
	c := s.dhcpClient("lan", "10.9.0.100/24")
	ipxe := dhcpv4.WithUserClass("iPXE", false)
	uuid := dhcpv4.OptGeneric(dhcpv4.OptionClientMachineIdentifier, []byte("\x000123456789abcdef"))
	for _, test := range []struct {
		firmware []dhcpv4.Modifier
		want     string
	}{
		{[]dhcpv4.Modifier{uefi}, ownShim},
		{[]dhcpv4.Modifier{pxe(iana.EFI_BC)}, ownShim},
		{[]dhcpv4.Modifier{pxe(iana.INTEL_X86PC)}, "PXEClient 52-54-00-00-00-01/ipxe.pxe"},
		{[]dhcpv4.Modifier{pxe(iana.INTEL_X86PC), ipxe}, "PXEClient " + managerURL + "52-54-00-00-00-01/x86_64.ipxe"},
		{[]dhcpv4.Modifier{class(httpClass, iana.EFI_X86_64_HTTP)}, "HTTPClient " + managerURL + "52-54-00-00-00-01/shimx64.efi"},
	} {
		request := c.discover(dueMAC, append(test.firmware, dhcpv4.WithOption(uuid))...)
		offer := c.ask(broadcast, request)
		c.expect(offer, "OFFER 0.0.0.0 from 10.9.0.2 "+test.want)
		if !bytes.Equal(offer.Options.Get(uuid.Code), uuid.Value.ToBytes()) {
			t.Error("the machine's UUID is not echoed")
		}
		s.get(strings.TrimPrefix(offer.BootFileName, managerURL))

		asRequest(request)
		c.expect(c.ask(netip.AddrPortFrom(manager.Addr(), pxePort), request), "ACK 0.0.0.0 from 10.9.0.2 "+test.want)
	}
}

func TestOnlyAMachineThatIsDueAndCanBootIsAnswered(t *testing.T) {
	for _, mode := range []DHCPMode{DHCPProxy, DHCPLease} {
		t.Run(string(mode), func(t *testing.T) {
			s := newSite(t)
			s.serve(mode)
			c := s.dhcpClient("lan", "10.9.0.100/24")
			const installed, arm, incomplete, buggy = "52:54:00:00:00:02", "52:54:00:00:00:03", "52:54:00:00:00:04", "52:54:00:00:00:05"
			s.makeDue(dueMAC)
			s.makeDue(arm, func(b *Boot) { b.Architecture = "arm64" })
			s.makeDue(incomplete, func(b *Boot) { b.Files = b.Files[:2] })
			s.source.boots.Store(buggy, func() *Boot { panic("a bug") })
			s.makeDue(installed)
			c.ask(broadcast, c.discover(installed, uefi))
			s.source.boots.Delete(installed)

			for to, kind := range map[netip.AddrPort]dhcpv4.Modifier{broadcast: func(*dhcpv4.DHCPv4) {}, netip.AddrPortFrom(manager.Addr(), pxePort): asRequest} {
				for _, request := range []*dhcpv4.DHCPv4{
					c.discover(strangerMAC, uefi), c.discover(strangerMAC), c.discover(installed, uefi), c.discover(incomplete, uefi), c.discover(buggy, uefi),
					c.discover(dueMAC, pxe(iana.EFI_ARM64)), c.discover(dueMAC, pxe(iana.EFI_IA32)), c.discover(arm, uefi), c.discover(arm, pxe(iana.EFI_ARM64)),
				} {
					kind(request)
					c.send(to, request.ToBytes())
				}
				c.ask(to, c.discover(dueMAC, uefi, kind))
			}
			s.log.Await(`another architecture; set the Host's spec.os.image" host=node-1 mac=52:54:00:00:00:01 machine=arm64 image=amd64`)
			s.log.Await("machine=arm64 manager=amd64")
			s.log.Await("has no file shim")
			s.log.Await(`panic="a bug"`)
		})
	}
}

func TestAProxyLeavesAddressesToTheSitesServer(t *testing.T) {
	s := newSite(t)
	s.serve(DHCPProxy)
	s.makeDue(dueMAC)
	c := s.dhcpClient("lan", "")
	c.send(broadcast, c.discover(dueMAC).ToBytes())
	c.send(broadcast, c.discover(dueMAC, uefi, requesting("10.9.0.100", "10.9.0.1")).ToBytes())
	c.ask(broadcast, c.discover(dueMAC, uefi))

	s.dnsmasq(s.machine("lan", "", "10.9.0.1/24"), "dhcp-range=10.9.0.100,10.9.0.100")
	offers := []*dhcpv4.DHCPv4{c.ask(broadcast, c.discover(dueMAC, uefi, dhcpv4.WithBroadcast(true))), c.receive()}
	slices.SortFunc(offers, func(a, b *dhcpv4.DHCPv4) int { return bytes.Compare(a.ServerIdentifier(), b.ServerIdentifier()) })
	c.expect(offers[0], "OFFER 10.9.0.100 from 10.9.0.1")
	c.expect(offers[1], "OFFER 0.0.0.0 from 10.9.0.2 "+ownShim)
}

func TestALeaseIsTheHostsOwnAddress(t *testing.T) {
	s := newSite(t)
	s.serve(DHCPLease)
	s.makeDue(dueMAC, func(b *Boot) {
		b.Gateway, b.Nameservers = netip.MustParseAddr("10.9.0.1"), []netip.Addr{netip.MustParseAddr("fd00::53"), netip.MustParseAddr("10.9.0.53")}
	})
	c := s.dhcpClient("lan", "")
	c.expect(c.ask(broadcast, c.discover(dueMAC, uefi)), "OFFER 10.9.0.50 from 10.9.0.2 "+ownShim)
	c.expect(c.ask(broadcast, c.discover(dueMAC)), "OFFER 10.9.0.50 from 10.9.0.2")
	ack := c.ask(broadcast, c.discover(dueMAC, uefi, requesting("10.9.0.50", "10.9.0.2")))
	c.expect(ack, "ACK 10.9.0.50 from 10.9.0.2 "+ownShim)
	if got := fmt.Sprint(ack.SubnetMask(), ack.Router(), ack.DNS(), ack.IPAddressLeaseTime(0)); got != "ffffff00 [10.9.0.1] [10.9.0.53] 1h0m0s" {
		t.Errorf("the lease has %s", got)
	}

	// Requests for other servers and their addresses, and of a host without an address, get no answer.
	c.send(broadcast, c.discover(dueMAC, requesting("10.9.0.50", "10.9.0.3")).ToBytes())
	c.send(broadcast, c.discover(dueMAC, requesting("10.9.0.77", "")).ToBytes())
	s.makeDue(strangerMAC, func(b *Boot) { b.Address = netip.Prefix{} })
	c.send(broadcast, c.discover(strangerMAC, uefi).ToBytes())
	c.expect(c.ask(broadcast, c.discover(dueMAC, requesting("10.9.0.77", "10.9.0.2"))), "NAK 0.0.0.0 from 10.9.0.2")
	s.log.Await("set its Host's spec.address and spec.network.prefixLength")

	renewing := s.dhcpClient("lan", "10.9.0.50/24")
	renewal := renewing.discover(dueMAC, asRequest, dhcpv4.WithClientIP(net.ParseIP("10.9.0.50")))
	c.expect(renewing.ask(netip.AddrPortFrom(manager.Addr(), dhcpPort), renewal), "ACK 10.9.0.50 from 10.9.0.2")
}

func TestAnswersGoBackThroughARelay(t *testing.T) {
	for mode, address := range map[DHCPMode]string{DHCPProxy: "0.0.0.0", DHCPLease: "10.9.1.50"} {
		t.Run(string(mode), func(t *testing.T) {
			s := newSite(t)
			s.dnsmasq(s.addRouter(), "dhcp-relay=10.9.1.1,10.9.0.2")
			s.serve(mode)
			s.makeDue(dueMAC, behindTheRouter)
			c := s.dhcpClient("far", "")
			// The managers' machine has the switch, and so sees the broadcast too, on an interface that is not theirs.
			offer := c.ask(broadcast, c.discover(dueMAC, uefi))
			c.expect(offer, "OFFER "+address+" from 10.9.0.2 "+ownShim)
			if offer.GatewayIPAddr.String() != "10.9.1.1" {
				t.Errorf("the offer came by %s", offer.GatewayIPAddr)
			}
		})
	}
}

func TestBroadcastsOnOtherInterfacesAreNotHeard(t *testing.T) {
	s := newSite(t)
	s.addSwitch("office", "10.9.2.2/24")
	s.serve(DHCPLease)
	s.makeDue(dueMAC)
	office, lan := s.dhcpClient("office", ""), s.dhcpClient("lan", "")
	// A manager of the office's shows when the broadcast has arrived.
	s.serveWith(s.config(netip.MustParseAddrPort("10.9.2.2:7480"), DHCPProxy), func(*Server) {})
	office.expect(office.ask(broadcast, office.discover(dueMAC, uefi)), "OFFER 0.0.0.0 from 10.9.2.2 "+ownShim)
	lan.ask(broadcast, lan.discover(dueMAC, uefi))
}

func TestSeveralManagersOfferAndTheChosenOneLeases(t *testing.T) {
	s := newSite(t)
	s.sh("ip address add 10.9.0.3/24 dev lan")
	s.serve(DHCPLease)
	s.serveWith(s.config(netip.MustParseAddrPort("10.9.0.3:7480"), DHCPLease), func(*Server) {})
	s.makeDue(dueMAC)
	c := s.dhcpClient("lan", "")
	first, second := c.ask(broadcast, c.discover(dueMAC, uefi)), c.receive()
	if !first.YourIPAddr.Equal(second.YourIPAddr) || first.ServerIdentifier().Equal(second.ServerIdentifier()) {
		t.Errorf("the offers are %s and %s", first, second)
	}
	for _, server := range []string{"10.9.0.3", "10.9.0.2", "10.9.0.3"} {
		c.expect(c.ask(broadcast, c.discover(dueMAC, uefi, requesting("10.9.0.50", server))), "ACK 10.9.0.50 from "+server+" "+ownShim)
	}
}

func TestDamagedRequestsDoNoHarm(t *testing.T) {
	s := newSite(t)
	s.makeDue(dueMAC)
	server, err := Listen(s.config(manager, DHCPLease))
	s.check(err)
	defer server.close()
	good := dhcpClient{site: s}.discover(dueMAC, uefi, dhcpv4.WithUserClass("iPXE", true), requesting("10.9.0.50", "10.9.0.2")).ToBytes()
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 5000 {
		packet := slices.Clone(good[:min(i, len(good))])
		for range min(len(packet), 4) {
			packet[len(packet)-1-random.IntN(min(len(packet), 100+i%2*300))] = byte(random.IntN(1 + i%3*127))
		}
		// This is below the guard against panics. An answer may fail, for want of a route.
		for _, socket := range []*net.UDPConn{server.broadcasts, server.pxe} {
			_ = server.receive(socket, packet, netip.MustParseAddrPort("127.0.0.1:68"))
		}
	}
}

func TestTheLogIsSparse(t *testing.T) {
	var lines strings.Builder
	log := newSparseLog(slog.New(slog.NewTextHandler(&lines, nil)))
	for i := range 10000 {
		log.write(slog.LevelWarn, "again", "one machine")
		log.write(slog.LevelWarn, "another", fmt.Sprint(i))
	}
	if again, others := strings.Count(lines.String(), "again"), strings.Count(lines.String(), "another"); again > 3 || others < 100 || others > 2000 {
		t.Errorf("the log has %d lines about one machine, and %d about others", again, others)
	}
}

func TestListenSaysWhatIsWrong(t *testing.T) {
	s := newSite(t)
	s.addSwitch("virbr0", "")
	occupy := func(link string, port uint16) {
		socket, err := listenOnLink(link, netip.AddrPortFrom(netip.IPv4Unspecified(), port), true)
		s.check(err)
		t.Cleanup(func() { _ = socket.Close() })
	}
	try := func(config Config, want string) {
		t.Helper()
		server, err := Listen(config)
		if err == nil {
			server.close()
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the error is %v, and should have %q", err, want)
		}
	}
	try(s.config(manager, "on"), "give proxy, lease or off")
	try(s.config(netip.MustParseAddrPort("0.0.0.0:7480"), DHCPOff), "give this machine's own address")
	try(s.config(netip.MustParseAddrPort("10.9.0.9:7480"), DHCPProxy), "does not have the address 10.9.0.9")
	try(s.config(netip.MustParseAddrPort("[::1]:7480"), DHCPProxy), "only over IPv4")
	foreign := s.config(manager, DHCPOff)
	foreign.Program = "netboot.go"
	try(foreign, "no program for Linux")

	occupy("virbr0", dhcpPort)
	try(s.config(manager, DHCPProxy), "<nil>")
	occupy("lan", tftpPort)
	try(s.config(manager, DHCPProxy), "another program has the TFTP port 10.9.0.2:69")
	occupy("lan", dhcpPort)
	try(s.config(manager, DHCPProxy), "another program has the DHCP port 10.9.0.2:67; run with --dhcp off")
	try(s.config(manager, DHCPOff), "<nil>")
	s.log.Await("but not by PXE")
}

func TestAnotherNetworksDHCPServerCanStartLater(t *testing.T) {
	s := newSite(t)
	server, err := Listen(s.config(manager, DHCPProxy))
	s.check(err)
	defer server.close()
	// dnsmasq binds the port before it names its interface.
	socket, err := listenOnLink("", netip.AddrPortFrom(netip.IPv4Unspecified(), dhcpPort), true)
	s.check(err)
	s.check(socket.Close())
}

func TestServeFreesItsPorts(t *testing.T) {
	s := newSite(t)
	for range 20 {
		s.serveWith(s.config(manager, DHCPProxy), func(*Server) {})()
	}
}
