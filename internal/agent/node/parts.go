package node

import (
	"reflect"
	"slices"

	"github.com/muster/muster/internal/protocol"
)

// parts is a set of the parts of a plan. A duty sees only those that it reads, so nothing else can matter to it.
type parts uint32

const (
	self parts = 1 << iota
	peers
	// planePeers are the peers of the control plane.
	planePeers
	network
	release
	options
	// ca is the CA that the cluster's programs trust. trust adds all else about certificates.
	ca
	trust
	// keys are the fields of ControlPlane other than Etcd.
	keys
	// etcdData says whether the host's etcd member runs, and from which data. etcdMembership adds how it joins.
	etcdData
	etcdMembership
	front
	announce
	addOns
	// rewrite is the steward's order to rewrite Secrets. Its other orders reach it without a restart.
	rewrite
	reboot
	afterLastPart

	// settings are what the programs' flags and files are made from.
	settings = self | network | release | options | ca | keys
)

// of returns a plan with only these parts, and what never changes under one claim.
func (p parts) of(whole *protocol.Node) *protocol.Node {
	n := &protocol.Node{Claim: whole.Claim, Cluster: whole.Cluster, ClusterUID: whole.ClusterUID}
	n.Self.Name, n.Self.Group = whole.Self.Name, whole.Self.Group
	if p&self != 0 {
		n.Self = whole.Self
	}
	if p&peers != 0 {
		n.Peers = whole.Peers
	} else if p&planePeers != 0 {
		for _, peer := range whole.Peers {
			if peer.IsControlPlane() {
				n.Peers = append(n.Peers, peer)
			}
		}
	}
	if p&network != 0 {
		n.Network = whole.Network
	}
	if p&release != 0 {
		n.Release = whole.Release
	}
	if p&options != 0 {
		n.Options, n.Restarts = whole.Options, whole.Restarts
	}
	if p&(ca|trust) != 0 {
		n.Authority, n.Trust.Stage = whole.Authority, whole.Trust.Stage
	}
	if p&trust != 0 {
		n.Trust = whole.Trust
	}
	if plane := whole.ControlPlane; plane != nil && p&(keys|etcdData|etcdMembership) != 0 {
		n.ControlPlane = &protocol.ControlPlane{}
		if p&keys != 0 {
			*n.ControlPlane = *plane
			n.ControlPlane.Etcd = protocol.EtcdMembership{}
		}
		if p&etcdMembership != 0 {
			n.ControlPlane.Etcd = plane.Etcd
		} else if p&etcdData != 0 {
			n.ControlPlane.Etcd = protocol.EtcdMembership{Off: plane.Etcd.Off, Data: plane.Etcd.Data, Restore: plane.Etcd.Restore}
		}
	}
	if p&front != 0 {
		n.Front = whole.Front
	}
	if p&announce != 0 {
		n.Announce = whole.Announce
	}
	if p&addOns != 0 {
		n.AddOns = whole.AddOns
	}
	if p&rewrite != 0 && whole.Steward != nil {
		n.Steward = &protocol.Steward{Orders: protocol.Orders{Restored: whole.Steward.Orders.Restored, Rewrite: whole.Steward.Orders.Rewrite}}
	}
	if p&reboot != 0 {
		n.Reboot, n.Halt = whole.Reboot, whole.Halt
	}
	return n
}

// differences returns the parts in which two plans differ. old may be nil.
func differences(old, next *protocol.Node) (differ parts) {
	for part := parts(1); part < afterLastPart; part <<= 1 {
		if old == nil || !reflect.DeepEqual(part.of(old), part.of(next)) {
			differ |= part
		}
	}
	return differ
}

func sameRelease(a, b protocol.Release) bool {
	return a.Version == b.Version && slices.Equal(a.Files, b.Files)
}

// The kinds of host that a duty may be for.

func isNode(n *protocol.Node) bool { return !n.Self.IsGateway() }

func runsEtcd(n *protocol.Node) bool { return n.ControlPlane != nil && !n.ControlPlane.Etcd.Off }

func servesAPI(n *protocol.Node) bool { return runsEtcd(n) && n.Self.ServesAPI() }

func forwards(n *protocol.Node) bool { return n.Front.IsCandidate(n.Self.Name) }

func announces(n *protocol.Node) bool { return isNode(n) || forwards(n) && n.Front.Routed }
