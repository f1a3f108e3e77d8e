package podnet

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/nftables"

	"github.com/muster/muster/internal/network/nft"
)

var (
	kubeletChains = []string{"KUBE-FIREWALL", "KUBE-KUBELET-CANARY", "KUBE-IPTABLES-HINT"}
	// portmapChains are shared with any other runtime on the host that uses portmap.
	portmapChains = []string{hostPortChain, "CNI-HOSTPORT-SETMARK", "CNI-HOSTPORT-MASQ"}
)

// removeIptablesChains removes what portmap and the kubelet have made with iptables. pods are the IDs of the cluster's.
func removeIptablesChains(pods []string) error {
	var errs []error
	for _, f := range families {
		if !installed(f.iptables + "-save") {
			continue
		}
		saved, err := tool{}.run(f.iptables + "-save")
		errs = append(errs, err)
		for _, t := range parseSaved(saved) {
			if commands := t.removal(pods); commands != "" {
				_, err := tool{input: commands}.run(f.iptables+"-restore", "-w", "--noflush")
				errs = append(errs, err, removeIfEmpty(f, t.name))
			}
		}
	}
	return errors.Join(append(errs, noChainsLeft())...)
}

// noChainsLeft notices chains that iptables has passed over: it does not show a table that holds a native nftables rule.
func noChainsLeft() error {
	chains, err := (&nftables.Conn{}).ListChains()
	for _, c := range chains {
		if slices.Contains(kubeletChains, c.Name) {
			return fmt.Errorf("iptables cannot remove the chain %s from the table %s %s: delete it with nft", c.Name, tableFamilies[c.Table.Family], c.Table.Name)
		}
	}
	return err
}

// savedTable is one table as iptables-save prints it.
type savedTable struct {
	name   string
	chains []string
	rules  []savedRule
}

type savedRule struct{ chain, target, text string }

func parseSaved(saved string) (tables []savedTable) {
	var t savedTable
	for line := range strings.Lines(saved) {
		words := strings.Fields(line)
		switch {
		case strings.HasPrefix(line, "*"):
			t = savedTable{name: words[0][1:]}
		case strings.HasPrefix(line, ":"):
			t.chains = append(t.chains, words[0][1:])
		case strings.HasPrefix(line, "-A ") && len(words) > 1:
			t.rules = append(t.rules, savedRule{words[1], words[len(words)-1], strings.TrimSpace(line[len("-A "):])})
		case strings.HasPrefix(line, "COMMIT"):
			tables = append(tables, t)
		}
	}
	return tables
}

// removal returns input for iptables-restore, or "" if the table holds nothing of the cluster's.
func (t savedTable) removal(pods []string) string {
	doomed, shared := slices.Clone(kubeletChains), false
	for _, rule := range t.rules {
		switch {
		case rule.chain != hostPortChain:
		case strings.Contains(rule.text, `name: \"`+networkName+`\"`),
			slices.ContainsFunc(pods, func(id string) bool { return strings.Contains(rule.text, `id: \"`+id+`\"`) }):
			doomed = append(doomed, rule.target)
		default:
			shared = true
		}
	}
	if !shared {
		// With no user of portmap left, a pod's chain that nothing leads to is from a run that was cut off.
		for _, name := range t.chains {
			if strings.HasPrefix(name, "CNI-DN-") || slices.Contains(portmapChains, name) {
				doomed = append(doomed, name)
			}
		}
	}
	var jumps, flushes, deletions strings.Builder
	for _, rule := range t.rules {
		if slices.Contains(doomed, rule.target) && !slices.Contains(doomed, rule.chain) {
			fmt.Fprintln(&jumps, "-D", rule.text)
		}
	}
	for _, name := range t.chains {
		if slices.Contains(doomed, name) {
			fmt.Fprintln(&flushes, "-F", name)
			fmt.Fprintln(&deletions, "-X", name)
		}
	}
	if deletions.Len() == 0 {
		return ""
	}
	return "*" + t.name + "\n" + jumps.String() + flushes.String() + deletions.String() + "COMMIT\n"
}

// removeIfEmpty removes a table that iptables made for chains that are now gone, provided it has no effect at all.
func removeIfEmpty(f family, name string) error {
	conn := &nftables.Conn{}
	chains, err := conn.ListChainsOfTableFamily(nftables.TableFamily(f.number))
	if err != nil {
		return err
	}
	t, _ := conn.ListTableOfFamily(name, nftables.TableFamily(f.number))
	if t == nil {
		return nil
	}
	for _, c := range chains {
		if c.Table.Name != name {
			continue
		}
		if rules, err := conn.GetRules(t, c); err != nil || len(rules) > 0 || c.Hooknum == nil || nft.Drops(c) {
			return nil
		}
	}
	conn.DelTable(t)
	return conn.Flush()
}
