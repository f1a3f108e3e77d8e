package podnet

// A node's links: its pods are attached to the Bridge, and the Tunnel leads to other segments.
const (
	LinkPrefix = "muster"
	Bridge     = LinkPrefix + "0"
	Tunnel     = LinkPrefix + "-vxlan"
)

// VXLANPort is the UDP port of the tunnels between segments. It is not IANA's 4789, which a site's fabric may be using.
const VXLANPort = 8472

// PolicyTable is the nftables table that enforces NetworkPolicies. Remove takes it away with the rest.
const PolicyTable = "muster-policy"

// ConfFile is the name of the pod network's file among the container runtime's.
const ConfFile = "10-muster.conflist"
