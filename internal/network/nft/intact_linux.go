package nft

import (
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
)

func (t Table) intact() bool {
	// Closing a netfilter socket can take milliseconds, so one serves the whole check.
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return false
	}
	defer func() { _ = conn.CloseLasting() }()
	found, err := conn.ListTableOfFamily(t.Name, nftables.TableFamilyINet)
	if err != nil {
		return len(t.Chains) == 0
	}
	if len(t.Chains) == 0 || found.Flags != 0 {
		return false
	}
	digest := t.digest()
	foreign := func(rule *nftables.Rule) bool {
		comment, _ := userdata.GetString(rule.UserData, userdata.TypeComment)
		return comment != digest
	}
	for _, want := range t.Chains {
		have, err := conn.ListChain(found, want.Name)
		if err != nil || Drops(have) {
			return false
		}
		rules, err := conn.GetRules(found, have)
		if err != nil || len(rules) != len(want.Rules) || slices.ContainsFunc(rules, foreign) {
			return false
		}
	}
	return true
}

// Drops reports whether a chain drops what its rules do not decide.
func Drops(c *nftables.Chain) bool { return c.Policy != nil && *c.Policy == nftables.ChainPolicyDrop }
