package firewall

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
)

func FuzzAListingBlocksOnlyWhatItCanDrop(f *testing.F) {
	const chain = `{"nftables":[{"chain":{"name":"in","type":"filter","hook":"input","policy":"%s"}},{"set":{"name":"s","elem":[22,{"range":[1,9]}]}},{"rule":{"chain":"in","expr":[%s]}}]}`
	f.Add(fmt.Sprintf(chain, "drop", `{"match":{"op":"==","left":{"payload":{"protocol":"tcp","field":"dport"}},"right":"@s"}},{"accept":null}`))
	f.Add(fmt.Sprintf(chain, "accept", `{"match":{"op":"!=","left":{"concat":[{"meta":{"key":"iifname"}},{"ct":{"key":"state"}}]},"right":{"set":[{"concat":["e*","new"]}]}}},{"jump":{"target":"in"}}`))
	f.Add(fmt.Sprintf(chain, "accept", `{"vmap":{"key":{"payload":{"protocol":"ip","field":"saddr"}},"data":{"set":[[{"prefix":{"addr":"10.0.0.0","len":8}},{"drop":null}]]}}}`))
	f.Fuzz(func(t *testing.T, listed string) {
		parsed, err := parseListing("inet", "filter", []byte(listed))
		if err != nil {
			return
		}
		canDrop := false
		for _, c := range parsed.chains {
			canDrop = canDrop || c.drops || slices.ContainsFunc(c.rules, func(r rule) bool { return r.action == drop })
		}
		finding := Rules{[]table{parsed}}.Local("eth0", []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24")})
		if finding.Found != "" && (!canDrop || finding.Fix == "") {
			t.Errorf("got %+v", finding)
		}
	})
}
