// Package nft keeps an nftables table as it should be. The table is written as text by the program nft, in one
// transaction, and checked over netlink, which is cheap enough to do every few seconds.
package nft

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Table is a table of the inet family. Every rule carries the digest of the whole as its comment, and sets are
// part of their rules, so the table is intact exactly when each chain has the right number of rules with that comment.
type Table struct {
	Name   string
	Chains []Chain
}

// Chain accepts what its rules do not decide. Without a Hook, it is only jumped to.
type Chain struct {
	Name string
	// Hook is like "filter hook input priority 0".
	Hook  string
	Rules []string
}

// Add appends a rule.
func (c *Chain) Add(format string, args ...any) {
	c.Rules = append(c.Rules, fmt.Sprintf(format, args...))
}

// Set writes addresses of one family as a set, the same in whatever order they come. There must be at least one.
func Set(addresses []netip.Addr) string {
	var elements []string
	for _, address := range slices.Compact(slices.SortedFunc(slices.Values(addresses), netip.Addr.Compare)) {
		elements = append(elements, address.String())
	}
	return "{ " + strings.Join(elements, ", ") + " }"
}

// Ranges writes prefixes of one family as a set, leaving out those that others cover. It returns "" if there are none.
func Ranges(prefixes []netip.Prefix) string {
	sorted := make([]netip.Prefix, len(prefixes))
	for i, prefix := range prefixes {
		sorted[i] = prefix.Masked()
	}
	slices.SortFunc(sorted, func(a, b netip.Prefix) int { return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits()) })
	var elements []string
	var last netip.Prefix
	for _, prefix := range sorted {
		if !last.Contains(prefix.Addr()) {
			elements, last = append(elements, prefix.String()), prefix
		}
	}
	if len(elements) == 0 {
		return ""
	}
	return "{ " + strings.Join(elements, ", ") + " }"
}

func (t Table) digest() string {
	sum := sha256.Sum256(fmt.Append(nil, t))
	return fmt.Sprintf("%x", sum[:6])
}

// script replaces the table, or removes it if it has no chains.
func (t Table) script() string {
	var s strings.Builder
	fmt.Fprintf(&s, "table inet %[1]s\ndelete table inet %[1]s\n", t.Name)
	digest := t.digest()
	for _, c := range t.Chains {
		fmt.Fprintf(&s, "table inet %s { chain %s {\n", t.Name, c.Name)
		if c.Hook != "" {
			fmt.Fprintf(&s, "type %s; policy accept;\n", c.Hook)
		}
		for _, rule := range c.Rules {
			fmt.Fprintf(&s, "%s comment %q\n", rule, digest)
		}
		s.WriteString("}; }\n")
	}
	return s.String()
}
