package podnet

import (
	"strings"

	"github.com/google/nftables"
)

// DropEmptiedProxyChains must be called only while no kube-proxy runs. One empties the chain of an endpoint that has gone,
// and deletes it at a later sync. If it stops in between and the endpoint returns, the next may take the empty chain
// for done, and that endpoint's share of connections is refused.
func DropEmptiedProxyChains() error {
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseLasting() }()
	chains, err := conn.ListChains()
	for _, chain := range chains {
		if chain.Table.Name != proxyTable || !strings.HasPrefix(chain.Name, "endpoint-") && !strings.HasPrefix(chain.Name, "service-") {
			continue
		}
		// Each in a batch of its own, since the kernel refuses to delete one that a rule still leads to.
		if rules, err := conn.GetRules(chain.Table, chain); err == nil && len(rules) == 0 {
			deleting := &nftables.Conn{}
			deleting.DelChain(chain)
			_ = deleting.Flush()
		}
	}
	return err
}
