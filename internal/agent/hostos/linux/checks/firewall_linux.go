package checks

import (
	"context"
	"errors"
	"net/netip"
	"os"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/network/firewall"
	"github.com/muster/muster/internal/network/podnet"
)

// checkFirewall judges the host's own rules: those for what passes through it, and those for its own traffic.
func (h host) checkFirewall(ctx context.Context) (forwarding, local api.HostCheck) {
	rules, err := firewall.Read(ctx)
	if os.Geteuid() != 0 {
		err = errors.New("only root can read the firewall's rules")
	}
	if err != nil {
		return unknown("forwarding", err), unknown("firewall", err)
	}
	// A host without an address fails for that. Its rules are judged for a usual one.
	uplink, addresses := "eth0", []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24")}
	if len(h.Addresses) > 0 {
		link, err := podnet.Uplink(h.Addresses[0].Addr())
		if err != nil {
			return unknown("forwarding", err), unknown("firewall", err)
		}
		uplink, addresses = link, h.Addresses
	}
	forwarding = outcomeOf("forwarding", rules.Forwarding(uplink, addresses), "no chain drops the pods' packets")
	local = outcomeOf("firewall", rules.Local(uplink, addresses), "no chain drops a cluster's ports")
	if local.Fix != "" && local.Fix == forwarding.Fix {
		local.Fix = "The commands for forwarding mend this too."
	}
	return forwarding, local
}

func outcomeOf(name string, finding firewall.Finding, otherwise string) api.HostCheck {
	switch {
	case finding.Sure:
		return failed(name, finding.Found, finding.Fix)
	case finding.Found != "":
		return warning(name, finding.Found, finding.Fix)
	}
	return passed(name, otherwise)
}
