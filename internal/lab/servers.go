package lab

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/muster/muster/internal/lab/fabric"
	"github.com/muster/muster/internal/machine/netboot"
)

// A lab's servers are its machines that are not hosts: the managers, their front door if there are several,
// and the members of a store that is not embedded.
const (
	firstManager = "m1"
	doorName     = "door"
	doorUnit     = "muster-gateway.service"

	managerPort    = 7443
	managerDataDir = "/var/lib/muster/server"
	managerToken   = "manager-token"
)

// server is the one program that such a machine runs.
type server struct {
	unit string
	// program is a file of this machine's.
	program string
	args    []string
	// secrets are variables.
	secrets map[string]string
}

func numbered(letter string, count int) (names []string) {
	for number := 1; number <= count; number++ {
		names = append(names, fmt.Sprint(letter, number))
	}
	return names
}

func (l *Lab) managers() []string { return numbered("m", max(l.Managers, 1)) }

func (l *Lab) servers() []string {
	if l.Managers > 1 {
		return slices.Concat(l.managers(), []string{doorName}, l.storeMembers())
	}
	return slices.Concat(l.managers(), l.storeMembers())
}

func (l *Lab) serverPort(name string) fabric.Port {
	if name == doorName {
		return l.Door()
	}
	if i := slices.Index(l.storeMembers(), name); i >= 0 {
		return l.StoreMember(i + 1)
	}
	return l.Manager(slices.Index(l.managers(), name) + 1)
}

// address is where a server listens. Those of a simulated lab have the same last byte, in a loopback network.
func (l *Lab) address(name string) netip.AddrPort {
	first := netip.MustParseAddrPort(l.Server)
	if name == firstManager {
		return first
	}
	address := first.Addr().As4()
	address[3] = l.serverPort(name).IPv4.Addr().As4()[3]
	return netip.AddrPortFrom(netip.AddrFrom4(address), first.Port())
}

func (l *Lab) urls(names []string) (urls []string) {
	for _, name := range names {
		urls = append(urls, "https://"+l.address(name).String())
	}
	return urls
}

// inside returns a path on a server's disk as its program sees it.
func (l *Lab) inside(name, path string) string {
	if l.Simulate {
		return l.disk(name).Path(path)
	}
	return path
}

func (l *Lab) server(name string) server {
	if slices.Contains(l.storeMembers(), name) {
		return l.storeServer(name)
	}
	if name == doorName {
		return server{unit: doorUnit, program: l.binary(), args: []string{
			"gateway", "--listen", l.address(name).String(), "--server", strings.Join(l.urls(l.managers()), ","),
		}}
	}
	s := server{unit: managerUnit, program: l.binary(), args: []string{
		"server", "--name", name, "--data-dir", l.inside(name, managerDataDir), "--listen", l.address(name).String(),
	}}
	if l.Managers > 1 {
		s.args = append(s.args, "--tls-san", l.address(doorName).Addr().String())
	}
	if l.Bare > 0 {
		dhcp := cmp.Or(l.DHCP, netboot.DHCPLease)
		if l.Simulate {
			dhcp = netboot.DHCPOff
		}
		s.args = append(s.args, "--boot-listen", netip.AddrPortFrom(l.address(name).Addr(), bootPort).String(), "--dhcp", string(dhcp))
	}
	if l.Heartbeat > 0 {
		s.args = append(s.args, "--heartbeat", l.Heartbeat.String())
	}
	if len(l.storeMembers()) > 0 {
		s.args = append(s.args, "--store", l.storeURL())
	}
	// Once there is a site, any manager that finds its disk empty joins it, the first one too.
	if token, err := os.ReadFile(l.data("run", managerToken)); err == nil {
		others := slices.DeleteFunc(l.managers(), func(other string) bool { return other == name })
		s.secrets = map[string]string{"MUSTER_JOIN": strings.Join(l.urls(others), ","), "MUSTER_TOKEN": string(token)}
	}
	return s
}
