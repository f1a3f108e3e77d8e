package firewall

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/network/podnet"
)

// ownLinks is what the names of Muster's links begin with.
const ownLinks = podnet.LinkPrefix

var plainName = regexp.MustCompile(`^\w[\w.-]{0,63}$`)

// plain keeps a name that a shell would act on out of a command.
func plain(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return "NAME"
}

func list(ports []uint16, separator string) string {
	numbers := make([]string, len(ports))
	for i, port := range ports {
		numbers[i] = strconv.Itoa(int(port))
	}
	return strings.Join(numbers, separator)
}

// manager names the program through which a table's rules are changed.
func (t table) manager() string {
	switch {
	case t.name == "firewalld":
		return "firewalld"
	case t.chains["ufw-user-input"] != nil || t.chains["ufw6-user-input"] != nil:
		return "ufw"
	}
	return t.program
}

// describe names a base chain as its owner knows it.
func (t table) describe(name string) string {
	switch manager := t.manager(); manager {
	case "firewalld", "ufw":
		return manager
	case "nft":
		return fmt.Sprintf("chain %s of nftables table %s %s", plain(name), t.family, plain(t.name))
	default:
		return fmt.Sprintf("chain %s of %s", plain(name), manager)
	}
}

// opening returns the commands that let a cluster's traffic through a base chain. They open the ports to any
// address, since a node's own table closes etcd's, the kubelet's and the tunnel's to all but its cluster.
func (t table) opening(name, uplink string) (commands []string, lasting bool) {
	hook, uplink := t.chains[name].hook, plain(uplink)
	switch manager := t.manager(); manager {
	case "firewalld":
		return openFirewalld(uplink), true
	case "ufw":
		return openUFW(hook, uplink), true
	case "nft":
		return prefixed(fmt.Sprintf("nft insert rule %s %s %s ", t.family, plain(t.name), plain(name)), " accept", nftMatches(hook)), false
	default:
		return prefixed(fmt.Sprintf("%s -I %s ", manager, plain(name)), " -j ACCEPT", iptablesMatches(hook)), false
	}
}

func prefixed(before, after string, parts []string) []string {
	parts = slices.Clone(parts)
	for i := range parts {
		parts[i] = before + parts[i] + after
	}
	return parts
}

func openFirewalld(uplink string) []string {
	ports := "--add-port=" + list(TCPPorts, "/tcp --add-port=") + "/tcp --add-port=" + list(UDPPorts, "/udp --add-port=") + "/udp"
	return append(prefixed("firewall-cmd --permanent ", "", []string{
		fmt.Sprintf("--zone=$(firewall-cmd --get-zone-of-interface=%s 2>/dev/null || firewall-cmd --get-default-zone) %s", uplink, ports),
		"--new-zone=muster-pods", "--zone=muster-pods --set-target=ACCEPT", "--zone=muster-pods --add-interface=" + ownLinks + "+",
		"--new-policy=to-muster-pods", "--policy=to-muster-pods --set-target=ACCEPT", "--policy=to-muster-pods --add-ingress-zone=ANY", "--policy=to-muster-pods --add-egress-zone=muster-pods",
	}), "firewall-cmd --reload")
}

func openUFW(hook, uplink string) []string {
	if hook == forward {
		return prefixed("ufw route allow ", "", []string{"in on " + ownLinks + "+", "out on " + ownLinks + "+", "in on " + uplink + " out on " + uplink})
	}
	way := map[string]string{input: "in", output: "out"}[hook]
	return prefixed("ufw allow "+way+" ", "", []string{list(TCPPorts, ",") + "/tcp", list(UDPPorts, ",") + "/udp", "on " + ownLinks + "+"})
}

func nftMatches(hook string) []string {
	in, out := `iifname '"`+ownLinks+`*"'`, `oifname '"`+ownLinks+`*"'`
	if hook == forward {
		return []string{in, out, "ct status dnat"}
	}
	links := map[string][]string{input: {in, "iif lo"}, output: {out, "oif lo"}}[hook]
	return append(links, "ct state established,related", "tcp dport '{ "+list(TCPPorts, ", ")+" }'", "udp dport '{ "+list(UDPPorts, ", ")+" }'")
}

func iptablesMatches(hook string) []string {
	in, out := "-i "+ownLinks+"+", "-o "+ownLinks+"+"
	if hook == forward {
		return []string{in, out, "-m conntrack --ctstate DNAT"}
	}
	links := map[string][]string{input: {in, "-i lo"}, output: {out, "-o lo"}}[hook]
	return append(links, "-m conntrack --ctstate ESTABLISHED,RELATED",
		"-p tcp -m multiport --dports "+list(TCPPorts, ","), "-p udp -m multiport --dports "+list(UDPPorts, ","))
}
