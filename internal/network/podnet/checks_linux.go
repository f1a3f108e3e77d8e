package podnet

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/google/nftables"

	"github.com/muster/muster/internal/network/nft"
	"github.com/muster/muster/internal/protocol"
)

// proxyTable is kube-proxy's, in each IP family.
const proxyTable = "kube-proxy"

var tableFamilies = map[nftables.TableFamily]string{
	nftables.TableFamilyIPv4: "ip", nftables.TableFamilyIPv6: "ip6", nftables.TableFamilyINet: "inet",
}

// ForwardBlocked names the chains that drop forwarded packets by default, as Docker's and ufw's do, or returns "".
// Muster cannot overrule them. A chain that accepts what comes from and goes to the pods' bridge is no finding.
func ForwardBlocked() (what string) {
	var found []string
	conn := &nftables.Conn{}
	chains, _ := conn.ListChains()
	for _, c := range chains {
		kind, routed := tableFamilies[c.Table.Family]
		if !routed || c.Hooknum == nil || *c.Hooknum != *nftables.ChainHookForward || !nft.Drops(c) {
			continue
		}
		rules, _ := tool{}.run("nft", "list", "chain", kind, c.Table.Name, c.Name)
		if !admitsPods(rules, `iifname "`+Bridge+`"`, `oifname "`+Bridge+`"`) {
			found = append(found, fmt.Sprintf("chain %s of nftables table %s %s has the policy drop", c.Name, kind, c.Table.Name))
		}
	}
	for f, names := range map[family]string{ipv4: "ip_tables_names", ipv6: "ip6_tables_names"} {
		// Asking the legacy tool about a table that is not loaded would load it.
		if loaded, _ := os.ReadFile("/proc/thread-self/net/" + names); !strings.Contains(string(loaded), "filter") {
			continue
		}
		program := f.iptables + "-legacy"
		if !installed(program) {
			program = f.iptables
		}
		rules, _ := tool{}.run(program, "-w", "-S", "FORWARD")
		if strings.Contains(rules, "-P FORWARD DROP") && !admitsPods(rules, "-i "+Bridge, "-o "+Bridge) {
			found = append(found, fmt.Sprintf("chain FORWARD of %s has the policy DROP", program))
		}
	}
	slices.Sort(found)
	return strings.Join(found, "; ")
}

func admitsPods(rules, from, to string) bool {
	accepts := func(match string) bool {
		return slices.ContainsFunc(strings.Split(rules, "\n"), func(rule string) bool {
			return strings.Contains(rule, match) && strings.Contains(strings.ToLower(rule), "accept")
		})
	}
	return accepts(from) && accepts(to)
}

// Unsupported says what the host lacks for the pod network and the firewall, or returns "". It changes no rule.
func Unsupported() (what string) {
	var lacks []string
	if !installed("nft") {
		lacks = append(lacks, "the program nft (package nftables)")
	} else if _, err := (tool{input: trialTable}).run("nft", "--check", "-f", "-"); err != nil {
		lacks = append(lacks, fmt.Sprintf("a kernel with nftables, NAT and fib lookups (%v)", err))
	}
	if !installed("iptables") {
		lacks = append(lacks, "the program iptables (package iptables), for host ports")
	}
	if !hasBridgeFilter() {
		if _, err := (tool{}).run("modprobe", "--dry-run", "br_netfilter"); err != nil {
			lacks = append(lacks, "the kernel module br_netfilter")
		}
	}
	if len(lacks) == 0 {
		return ""
	}
	return "the host lacks " + strings.Join(lacks, "; ")
}

const trialTable = `table inet muster-trial {
	chain filter { type filter hook prerouting priority mangle; ct state new fib saddr . iif oif missing drop; }
	chain nat { type nat hook postrouting priority srcnat; masquerade fully-random; }
}`

// ProxyRulesMissing reports whether kube-proxy lacks rules for one of the cluster's IP families. It writes only what
// has changed, so after a flush it must be restarted.
func ProxyRulesMissing(node *protocol.Node) bool {
	if node.Network.OwnProxy {
		return false
	}
	conn := &nftables.Conn{}
	for _, services := range node.Network.ServiceCIDRs {
		t := &nftables.Table{Name: proxyTable, Family: nftables.TableFamilyIPv6}
		if services.Addr().Is4() {
			t.Family = nftables.TableFamilyIPv4
		}
		if rules, _ := conn.GetRules(t, &nftables.Chain{Name: "nat-prerouting"}); len(rules) == 0 {
			return true
		}
	}
	return false
}
