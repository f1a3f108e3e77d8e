package checks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/network/firewall"
	"github.com/muster/muster/internal/protocol"
)

// localPorts are those that only the host itself dials: etcd's, Muster's, the kubelet's, kube-proxy's and the controllers'.
var localPorts = []uint16{2381, 2382, protocol.LocalAPIPort, protocol.RefusalPort, protocol.GatewayHealthPort, protocol.AnnouncerPort, 10248, 10249, 10256, 10257, 10259}

// Kubernetes sets these ports aside, though nothing that Muster starts listens on all of them.
const firstReserved, lastReserved = 10248, 10259

// dnsPort is needed at an address of the node's own, so only a listener on every address is in the way.
const dnsPort = 53

type port struct {
	number    uint16
	transport string
}

func (p port) needed() bool {
	if p.transport == "udp" {
		return slices.Contains(firewall.UDPPorts, p.number)
	}
	return p.number == dnsPort || slices.Contains(firewall.TCPPorts, p.number) || slices.Contains(localPorts, p.number)
}

// checkPorts reads the kernel's table. Binding each port to try it could take it from a program that is just starting.
func (h host) checkPorts() api.HostCheck {
	const name = "ports"
	if h.Claimed {
		return passed(name, "in use by the host's cluster")
	}
	sockets := h.listeningSockets()
	if len(sockets) == 0 {
		return passed(name, "all that a node needs are free")
	}
	listeners := map[port]string{}
	for _, taken := range sockets {
		listeners[taken] = ""
	}
	for _, p := range h.processes() {
		for _, descriptor := range h.list(p.dir + "/fd") {
			if taken, listens := sockets[h.link(p.dir+"/fd/"+descriptor)]; listens {
				// Of several programs on one port the same is named each time, whichever started first.
				listeners[taken] = max(listeners[taken], fmt.Sprintf(" by %q", p.name))
			}
		}
	}
	var found []string
	outcome := warning
	inOrder := func(a, b port) int {
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.transport, b.transport))
	}
	for _, taken := range slices.SortedFunc(maps.Keys(listeners), inOrder) {
		found = append(found, fmt.Sprintf("%d/%s%s", taken.number, taken.transport, listeners[taken]))
		if taken.needed() {
			outcome = failed
		}
	}
	return outcome(name, "in use: "+join(found), "Stop what listens there (`ss -ltunp` shows it), or move it to another port. A DNS server may stay if it listens only on given addresses.")
}

// listeningSockets returns the ports of interest that are taken, by their sockets' names in /proc/PID/fd.
func (h host) listeningSockets() map[string]port {
	sockets := map[string]port{}
	for transport, listening := range map[string]string{"tcp": "0A", "udp": "07"} {
		for _, row := range slices.Concat(h.rows("/proc/self/net/"+transport, 10), h.rows("/proc/self/net/"+transport+"6", 10)) {
			local, state, inode := row[1], row[3], row[9]
			address, hexadecimal, _ := strings.Cut(local, ":")
			number, _ := strconv.ParseUint(hexadecimal, 16, 16)
			taken := port{uint16(number), transport}
			reserved := transport == "tcp" && firstReserved <= number && number <= lastReserved
			if state == listening && (taken.needed() || reserved) && (number != dnsPort || strings.Trim(address, "0") == "") {
				sockets["socket:["+inode+"]"] = taken
			}
		}
	}
	return sockets
}
