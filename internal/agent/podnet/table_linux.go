package podnet

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
)

// table is Muster's nftables table. It is written as text by nft, in one transaction, and checked over netlink.
// Every rule carries the digest of the whole as its comment, and sets are part of their rules, so the table is
// intact exactly when each chain has the right number of rules with that comment.
type table []chain

type chain struct {
	name, hook string
	rules      []string
}

func (c *chain) add(format string, args ...any) {
	c.rules = append(c.rules, fmt.Sprintf(format, args...))
}

func (t table) digest() string {
	sum := sha256.Sum256(fmt.Append(nil, t))
	return fmt.Sprintf("%x", sum[:6])
}

func (t table) script() string {
	var s strings.Builder
	digest := t.digest()
	fmt.Fprintf(&s, "table inet %[1]s\ndelete table inet %[1]s\ntable inet %[1]s {\n", tableName)
	for _, c := range t {
		fmt.Fprintf(&s, "chain %s {\ntype %s; policy accept;\n", c.name, c.hook)
		for _, rule := range c.rules {
			fmt.Fprintf(&s, "%s comment %q\n", rule, digest)
		}
		s.WriteString("}\n")
	}
	s.WriteString("}\n")
	return s.String()
}

func ensureFirewall(t table) error {
	if t.intact() {
		return nil
	}
	if _, err := (tool{input: t.script()}).run("nft", "-f", "-"); err != nil {
		return fmt.Errorf("writing the firewall: %w", err)
	}
	return nil
}

func (t table) intact() bool {
	// Closing a netfilter socket can take milliseconds, so one serves the whole check.
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return false
	}
	defer func() { _ = conn.CloseLasting() }()
	found, err := conn.ListTableOfFamily(tableName, nftables.TableFamilyINet)
	if err != nil || found.Flags != 0 {
		return false
	}
	digest := t.digest()
	foreign := func(rule *nftables.Rule) bool {
		comment, _ := userdata.GetString(rule.UserData, userdata.TypeComment)
		return comment != digest
	}
	for _, want := range t {
		have, err := conn.ListChain(found, want.name)
		if err != nil || drops(have) {
			return false
		}
		rules, err := conn.GetRules(found, have)
		if err != nil || len(rules) != len(want.rules) || slices.ContainsFunc(rules, foreign) {
			return false
		}
	}
	return true
}

func drops(c *nftables.Chain) bool { return c.Policy != nil && *c.Policy == nftables.ChainPolicyDrop }
