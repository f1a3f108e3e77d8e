package firewall

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/network/podnet"
	"github.com/muster/muster/internal/protocol"
)

// The hooks at which a host filters.
const (
	input   = "input"
	forward = "forward"
	output  = "output"
)

// The ports that a cluster's hosts dial on one another.
var (
	TCPPorts = []uint16{protocol.EtcdClientPort, protocol.EtcdPeerPort, api.DefaultAPIPort, protocol.JumpPort, protocol.KubeletPort}
	UDPPorts = []uint16{protocol.ElectionPort, protocol.AnnouncerPort, podnet.VXLANPort}
)

// dnsPort is the one that pods ask their node at. anyPort stands for a pod's or a node port, and clientPort for a client's.
const dnsPort, anyPort, clientPort = 53, 31999, 49999

type party uint8

const (
	thisHost party = iota
	otherHost
	pod
)

// packet is one that a working node sees.
type packet struct {
	// what names its kind in a finding.
	what, hook, in, out string
	transport           string
	fromPort, toPort    uint16
	from, to            party
	// own is the host's address in the packet's family, with its subnet.
	own                netip.Prefix
	answer, translated bool
}

func (p packet) family() string {
	if p.own.Addr().Is4() {
		return "ip"
	}
	return "ip6"
}

func (p packet) answered() packet {
	p.hook = map[string]string{input: output, forward: forward, output: input}[p.hook]
	p.in, p.out, p.from, p.to, p.fromPort, p.toPort, p.answer = p.out, p.in, p.to, p.from, p.toPort, p.fromPort, true
	return p
}

// traffic returns a packet of each kind that a host must let through, in any role that a cluster may give it.
func traffic(uplink string, own netip.Prefix) (all []packet) {
	add := func(p packet, transport string, ports ...uint16) {
		for _, port := range ports {
			sample := p
			sample.own, sample.transport, sample.fromPort, sample.toPort = own, transport, clientPort, port
			if sample.what == "" {
				sample.what = fmt.Sprintf("%d/%s", port, transport)
			}
			if p.in == "lo" || p.out == "lo" {
				sample.own = netip.MustParsePrefix(map[bool]string{true: "127.0.0.1/8", false: "::1/128"}[own.Addr().Is4()])
			}
			sample.translated = p.translated || port == protocol.JumpPort
			all = append(all, sample, sample.answered())
		}
	}
	add(packet{hook: input, in: uplink, from: otherHost}, "tcp", TCPPorts...)
	add(packet{hook: input, in: uplink, from: otherHost}, "udp", UDPPorts...)
	// Only a gateway's rules lead to the jump host.
	add(packet{hook: output, out: uplink, to: otherHost}, "tcp", slices.DeleteFunc(slices.Clone(TCPPorts), func(port uint16) bool { return port == protocol.JumpPort })...)
	add(packet{hook: output, out: uplink, to: otherHost}, "udp", UDPPorts...)
	add(packet{what: "loopback", hook: input, in: "lo"}, "tcp", protocol.LocalAPIPort)
	add(packet{what: "loopback", hook: output, out: "lo"}, "tcp", protocol.LocalAPIPort)
	add(packet{what: "pods' DNS queries", hook: input, in: podnet.Bridge, from: pod}, "udp", dnsPort)
	for _, link := range []string{podnet.Bridge, podnet.Tunnel} {
		add(packet{what: "pods' calls of the API", hook: input, in: link, from: pod}, "tcp", api.DefaultAPIPort)
		add(packet{what: "the host's calls of pods", hook: output, out: link, to: pod}, "tcp", anyPort)
		add(packet{what: "node ports", hook: forward, in: uplink, out: link, from: otherHost, to: pod, translated: true}, "tcp", anyPort)
	}
	for _, link := range []string{podnet.Bridge, podnet.Tunnel, uplink} {
		add(packet{what: "pods' traffic", hook: forward, in: podnet.Bridge, out: link, from: pod, to: pod}, "tcp", anyPort)
		add(packet{what: "pods' traffic", hook: forward, in: link, out: podnet.Bridge, from: pod, to: pod}, "tcp", anyPort)
	}
	add(packet{what: "ports that lead to other nodes", hook: forward, in: uplink, out: uplink, from: otherHost, to: pod, translated: true}, "tcp", anyPort)
	return all
}
