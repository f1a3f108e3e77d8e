package checks

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/network/podnet"
)

func checkForwarding() api.HostCheck {
	const name = "forwarding"
	if os.Geteuid() != 0 {
		return warning(name, "only root can read the firewall's rules", "Run the check as root.")
	}
	if blocked := podnet.ForwardBlocked(); blocked != "" {
		return failed(name, blocked+", so pods could not reach each other",
			"Set that policy to accept (for Docker, \"ip-forward-no-drop\": true in daemon.json; for ufw, `ufw default allow routed`), "+
				"or accept the pods' bridge in that chain: `iptables -I FORWARD -i muster0 -j ACCEPT; iptables -I FORWARD -o muster0 -j ACCEPT`.")
	}
	return passed(name, "no chain drops the pods' packets by default")
}

// checkFirewall only warns: a firewall that drops by default may well have the rules that a cluster needs.
func (h host) checkFirewall(processes []process, dropping []string) api.HostCheck {
	const name = "firewall"
	var found []string
	if slices.ContainsFunc(h.rows("/etc/ufw/ufw.conf", 1), func(row []string) bool { return row[0] == "ENABLED=yes" }) {
		found = append(found, "ufw is enabled")
	}
	if slices.ContainsFunc(processes, func(p process) bool { return p.name == "firewalld" }) {
		found = append(found, "firewalld is running")
	}
	if found = append(found, dropping...); len(found) == 0 {
		return passed(name, "nothing drops incoming packets by default")
	}
	return warning(name, strings.Join(found, "; "), fmt.Sprintf(
		"Accept TCP 2379, 2380, 6443 and 10250 and UDP %d from the other hosts, and all that comes from or is forwarded for the interface muster0.",
		podnet.VXLANPort))
}

// droppingInputChains names the chains that drop incoming packets by default.
func (h host) droppingInputChains(ctx context.Context) []string {
	families := map[nftables.TableFamily]string{nftables.TableFamilyIPv4: "ip", nftables.TableFamilyIPv6: "ip6", nftables.TableFamilyINet: "inet"}
	var found []string
	// An error means no nftables or no privilege, and other checks report both.
	chains, _ := new(nftables.Conn).ListChains()
	for _, chain := range chains {
		family, isIP := families[chain.Table.Family]
		if isIP && chain.Hooknum != nil && *chain.Hooknum == *nftables.ChainHookInput && chain.Policy != nil && *chain.Policy == nftables.ChainPolicyDrop {
			found = append(found, fmt.Sprintf("chain %s of nftables table %s %s has the policy drop", chain.Name, family, chain.Table.Name))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for program, tables := range map[string]string{"iptables-legacy": "ip_tables_names", "ip6tables-legacy": "ip6_tables_names"} {
		// The program would load a table that is not loaded.
		if path := h.find(program, h.searchPath); path != "" && strings.Contains(h.read("/proc/self/net/"+tables), "filter") {
			if rules, _ := exec.CommandContext(ctx, path, "-w", "-S", "INPUT").Output(); strings.Contains(string(rules), "-P INPUT DROP") {
				found = append(found, fmt.Sprintf("chain INPUT of %s has the policy DROP", program))
			}
		}
	}
	slices.Sort(found)
	return found
}
