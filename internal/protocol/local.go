package protocol

import "net/netip"

// LocalAPIPort is where every node's balancer listens, on 127.0.0.1, for the cluster's API.
const LocalAPIPort = 7445

// The ports of a cluster's programs.
const (
	EtcdClientPort = 2379
	EtcdPeerPort   = 2380
	KubeletPort    = 10250
)

// DNSAddress returns the address at which pods find their own node's resolver. It is the same on every
// node and never leaves it, so names resolve whatever CNI and proxy the cluster has.
func (n Network) DNSAddress() netip.Addr {
	if n.PodCIDRs[0].Addr().Is4() {
		return netip.MustParseAddr("169.254.20.10")
	}
	return netip.MustParseAddr("fd6d:7573:7465::10")
}

// KubeDNSAddress returns that of the Service kube-dns: by custom the tenth of the first Service range. It is invalid if the range is smaller.
func (n Network) KubeDNSAddress() netip.Addr {
	if len(n.ServiceCIDRs) == 0 {
		return netip.Addr{}
	}
	address := n.ServiceCIDRs[0].Masked().Addr()
	for range 10 {
		address = address.Next()
	}
	if !n.ServiceCIDRs[0].Contains(address) {
		return netip.Addr{}
	}
	return address
}
