package checks

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
)

// neededPorts are etcd's, the API's, the local balancer's, the kubelet's, kube-proxy's and the controllers'.
var neededPorts = []uint64{2379, 2380, 2381, 2382, 6443, 7445, 10248, 10249, 10250, 10256, 10257, 10259}

// Kubernetes sets these ports aside, though nothing that Muster starts listens on all of them.
const firstReserved, lastReserved = 10248, 10259

// checkPorts reads the kernel's table. Binding each port to try it could take it from a program that is just starting.
func (h host) checkPorts(processes []process) api.HostCheck {
	const name = "ports"
	if h.Claimed {
		return passed(name, "in use by the host's cluster")
	}
	sockets := h.listeningSockets()
	if len(sockets) == 0 {
		return passed(name, "2379-2382, 6443, 7445 and 10248-10259 are free")
	}
	listeners := map[uint64]string{}
	for _, port := range sockets {
		listeners[port] = ""
	}
	for _, p := range processes {
		for _, descriptor := range h.list(p.dir + "/fd") {
			if port, listens := sockets[h.link(p.dir+"/fd/"+descriptor)]; listens {
				// Of several programs on one port the same is named each time, whichever started first.
				listeners[port] = max(listeners[port], fmt.Sprintf(" by %q", p.name))
			}
		}
	}
	var found []string
	outcome := warning
	for _, port := range slices.Sorted(maps.Keys(listeners)) {
		found = append(found, fmt.Sprintf("%d%s", port, listeners[port]))
		if slices.Contains(neededPorts, port) {
			outcome = failed
		}
	}
	return outcome(name, "in use: "+join(found), "Stop what listens there (`ss -ltnp` shows it), or move it to another port.")
}

// listeningSockets returns the ports of interest that are taken, by their sockets' names in /proc/PID/fd.
func (h host) listeningSockets() map[string]uint64 {
	const listening = "0A"
	sockets := map[string]uint64{}
	for _, row := range slices.Concat(h.rows("/proc/self/net/tcp", 10), h.rows("/proc/self/net/tcp6", 10)) {
		local, state, inode := row[1], row[3], row[9]
		_, hexadecimal, _ := strings.Cut(local, ":")
		port, _ := strconv.ParseUint(hexadecimal, 16, 16)
		if state == listening && (slices.Contains(neededPorts, port) || firstReserved <= port && port <= lastReserved) {
			sockets["socket:["+inode+"]"] = port
		}
	}
	return sockets
}
