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
