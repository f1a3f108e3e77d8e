package cli

import (
	"net/netip"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/machine/netboot"
	"github.com/muster/muster/internal/manager"
)

const defaultBootPort = 7480

type bootOptions struct {
	listen, dhcp string
	timeout      time.Duration
}

func (o *bootOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.listen, "boot-listen", "", "answer network boots and serve virtual media at this IP[:PORT] of the machine; the port is by default 7480")
	flags.StringVar(&o.dhcp, "dhcp", string(netboot.DHCPProxy), "with --boot-listen: proxy beside the site's DHCP server, lease Hosts' own addresses, or off")
	flags.DurationVar(&o.timeout, "boot-timeout", manager.DefaultBootTimeout, "how long a machine may take from power-on to a running system; an install's other deadlines follow from it")
}

func (o *bootOptions) parse() (manager.BootOptions, error) {
	// That link still leads to this program after a package has replaced its file.
	parsed := manager.BootOptions{DHCP: netboot.DHCPMode(o.dhcp), Timeout: o.timeout, Program: "/proc/self/exe"}
	parsed.Listen, _ = netip.ParseAddrPort(o.listen)
	if address, err := netip.ParseAddr(o.listen); err == nil {
		parsed.Listen = netip.AddrPortFrom(address, defaultBootPort)
	}
	switch {
	case o.listen != "" && (!parsed.Listen.IsValid() || parsed.Listen.Addr().IsUnspecified() || parsed.Listen.Port() == 0):
		return parsed, usagef("--boot-listen %q is not one address that machines can reach; write it like 10.0.0.2 or 10.0.0.2:%d", o.listen, defaultBootPort)
	case !slices.Contains([]netboot.DHCPMode{netboot.DHCPProxy, netboot.DHCPLease, netboot.DHCPOff}, parsed.DHCP):
		return parsed, usagef("--dhcp is %q, and must be proxy, lease or off", o.dhcp)
	case o.listen == "" && parsed.DHCP == netboot.DHCPLease:
		return parsed, usagef("--dhcp lease needs --boot-listen, with this machine's address on the hosts' network")
	case o.timeout < time.Second:
		return parsed, usagef("--boot-timeout %s is too short; a server takes minutes", o.timeout)
	}
	return parsed, nil
}
