package podnet

import "github.com/muster/muster/internal/network/nft"

// leadToResolver serves the address of the Service kube-dns, which has no endpoints: Kubernetes takes no link-local one.
// It comes after kube-proxy's rules, so a Service of the tenant's that has this address and endpoints wins.
func leadToResolver(l layout) (chains []nft.Chain) {
	service, resolver := l.Network.KubeDNSAddress(), l.Network.DNSAddress()
	if l.Network.OwnCNI || !service.IsValid() {
		return nil
	}
	family := familyOf(resolver).nft
	for _, hook := range []string{"prerouting", "output"} {
		c := nft.Chain{Name: "kube-dns-" + hook, Hook: "nat hook " + hook + " priority -90"}
		c.Add("%s daddr %s meta l4proto { tcp, udp } th dport 53 dnat %[1]s to %[3]s", family, service, resolver)
		chains = append(chains, c)
	}
	return chains
}
