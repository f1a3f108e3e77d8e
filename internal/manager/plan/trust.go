package plan

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// addTrust adds to a node's present authorities what a rotation and revocations ask for.
func (c *Cluster) addTrust(node *protocol.Node) {
	rotation := c.authorities.Rotation
	node.Trust = protocol.Trust{Lifetime: c.cluster.Spec.Certificates.LifetimeOrDefault(), Stage: rotation.Stage}
	if rotation.Step == record.Reissuing {
		node.Authority += rotation.FormerCluster
	}
	if rotation.AdmitsFormer() {
		node.Trust.FormerAuthority = rotation.FormerCluster
	}
	plane := node.ControlPlane
	if plane == nil {
		return
	}
	node.Trust.Revoked, node.Trust.Revocations = c.authorities.Revoked, c.authorities.Revocations
	if rotation.Step == record.Reissuing {
		plane.EtcdAuthority += rotation.FormerEtcd
	}
	if rotation.AdmitsFormer() {
		plane.FrontProxyAuthority += rotation.FormerFrontProxy
	} else {
		node.Trust.Retired = rotation.FormerCluster + rotation.FormerFrontProxy
	}
}

// Chain returns what follows each certificate that one of the cluster's authorities signs.
func (c *Cluster) Chain(signer *pki.Authority, now time.Time) string {
	return c.authorities.Rotation.Chain(signer, now)
}

// agentUpgradeFor returns the host's order to replace its agent, or nil.
func agentUpgradeFor(view store.View, name string) *protocol.AgentUpgrade {
	upgrade := record.AgentUpgrades.Get(view, record.SiteName)
	if !upgrade.IsActive() || !slices.Contains(upgrade.Trying, name) {
		return nil
	}
	host := record.Hosts.Get(view, name)
	if host == nil {
		return nil
	}
	return &protocol.AgentUpgrade{Order: upgrade.Order, Digest: upgrade.DigestFor(host.Status.Facts.Architecture), Trial: upgrade.Trial}
}
