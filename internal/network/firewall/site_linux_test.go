package firewall

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/internal/network/podnet"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const uplink = "eth0"

var own = netip.MustParsePrefix("10.1.0.2/24")

// end is a machine that answers on every port of a cluster's.
type end struct {
	*testenv.Namespace
	address string
}

// site is a host with a node's links, and a machine behind each, so that the kernel can say what the rules do.
type site struct {
	t                          *testing.T
	host, peer, pod, near, far end
}

func newSite(t *testing.T) *site {
	testenv.NeedRoot(t)
	testenv.Need(t, "ip", "nft", "iptables")
	s := &site{t: t}
	s.host = s.newEnd(own.Addr().String())
	s.host.Sh(`echo 1 >/proc/sys/net/ipv4/ip_forward; ip link add muster0 up type bridge; ip addr add 10.244.0.1/24 dev muster0
		nft 'table ip muster-gateway {
			chain in { type nat hook prerouting priority dstnat; tcp dport 30001 dnat to 10.244.0.2:31999; tcp dport 30002 dnat to 10.244.1.2:31999
				tcp dport 30003 dnat to 10.244.2.2:31999; tcp dport 2222 dnat to 10.1.0.2:7448; }
			chain out { type nat hook postrouting priority srcnat; ct status dnat oifname eth0 masquerade; }
		}'`)
	attach := func(address, link, configure, router string) end {
		e := s.newEnd(address)
		s.host.Sh("ip link add %[1]s up type veth peer name eth0 netns %[2]s; ip %[3]s dev %[1]s", link, e.Path(), configure)
		e.Sh("ip link set eth0 up; ip addr add %s/24 dev eth0; ip route add default via %s", address, router)
		return e
	}
	s.peer = attach("10.1.0.3", uplink, "addr add 10.1.0.2/24", "10.1.0.2")
	s.pod = attach("10.244.0.2", "veth1", "link set master muster0", "10.244.0.1")
	s.near = attach("10.244.0.3", "veth2", "link set master muster0", "10.244.0.1")
	s.far = attach("10.244.1.2", podnet.Tunnel, "addr add 10.244.1.1/24", "10.244.1.1")
	// The peer also stands for its pods.
	s.peer.Sh("ip addr add 10.244.2.2/32 dev lo")
	s.host.Sh("ip route add 10.244.2.0/24 via 10.1.0.3")
	return s
}

func (s *site) newEnd(address string) end {
	e := end{testenv.NewNamespace(s.t, address), address}
	e.Must(func() error {
		for _, port := range append([]uint16{anyPort, protocol.LocalAPIPort}, TCPPorts...) {
			listener, err := net.Listen("tcp4", fmt.Sprint(":", port))
			if err != nil {
				return err
			}
			s.t.Cleanup(func() { _ = listener.Close() })
		}
		for _, port := range append([]uint16{dnsPort}, UDPPorts...) {
			conn, err := net.ListenPacket("udp4", fmt.Sprint(":", port))
			if err != nil {
				return err
			}
			s.t.Cleanup(func() { _ = conn.Close() })
			go func() {
				for buffer := make([]byte, 1); ; {
					_, from, err := conn.ReadFrom(buffer)
					if err != nil {
						return
					}
					_, _ = conn.WriteTo(buffer, from)
				}
			}()
		}
		return nil
	})
	return e
}

// send makes a real exchange that begins with such a packet.
func (s *site) send(p packet, patience time.Duration) error {
	client := map[string]end{"": s.host, "lo": s.host, uplink: s.peer, podnet.Bridge: s.near, podnet.Tunnel: s.far}[p.in]
	server := map[string]string{"": s.host.address, "lo": "127.0.0.1", uplink: s.peer.address, podnet.Bridge: s.pod.address, podnet.Tunnel: s.far.address}[p.out]
	port, dialer := p.toPort, net.Dialer{Timeout: patience}
	switch {
	case p.translated:
		server, port = s.host.address, map[string]uint16{"": 2222, podnet.Bridge: 30001, podnet.Tunnel: 30002, uplink: 30003}[p.out]
	case p.in == "lo":
		server = "127.0.0.1"
	case p.in == podnet.Bridge && p.hook == input:
		server = "10.244.0.1"
	case p.in == uplink && p.from == pod:
		dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP("10.244.2.2")}
	case p.out == uplink && p.to == pod:
		server = "10.244.2.2"
	}
	return client.Inside(func() error {
		conn, err := dialer.Dial(p.transport, net.JoinHostPort(server, fmt.Sprint(port)))
		if err != nil {
			return err
		}
		defer conn.Close()
		if p.transport == "udp" {
			_ = conn.SetDeadline(time.Now().Add(patience))
			if _, err = conn.Write([]byte{1}); err == nil {
				_, err = conn.Read(make([]byte, 1))
			}
		}
		return err
	})
}

// judge returns the findings, having held every sure verdict to what the kernel does.
func (s *site) judge() (forwarding, local Finding) {
	s.t.Helper()
	var rules Rules
	s.host.Must(func() (err error) { rules, err = Read(s.t.Context()); return err })
	var sending sync.WaitGroup
	for _, p := range traffic(uplink, own) {
		if p.answer {
			continue
		}
		exchange := []packet{p, p.answered()}
		if p.in == "lo" || p.out == "lo" {
			back := p
			back.hook, back.in, back.out = p.answered().hook, p.out, p.in
			exchange = append(exchange, back, back.answered())
		}
		verdict := yes
		for _, t := range rules.tables {
			for name := range t.chains {
				if what, sure := t.stops(name, exchange); len(what) > 0 {
					verdict = min(verdict, map[bool]truth{true: no, false: maybe}[sure])
				}
			}
		}
		if verdict == maybe {
			continue
		}
		sending.Go(func() {
			patience := map[truth]time.Duration{yes: 20 * time.Second, no: 300 * time.Millisecond}[verdict]
			if err := s.send(p, patience); (err == nil) != (verdict == yes) {
				s.t.Errorf("%s (%s, in %q, out %q) is said to pass: %v, but the kernel's answer is: %v", p.what, p.hook, p.in, p.out, verdict == yes, err)
			}
		})
	}
	sending.Wait()
	return rules.Forwarding(uplink, []netip.Prefix{own}), rules.Local(uplink, []netip.Prefix{own})
}
