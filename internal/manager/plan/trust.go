package plan

import (
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// addTrust adds to a node's present CAs what a rotation and revocations ask for.
func (c *Cluster) addTrust(node *protocol.Node) {
	rotation := c.authorities.Rotation
	node.Trust = protocol.Trust{Lifetime: c.cluster.InEffect().Certificates.LifetimeOrDefault(), Stage: rotation.Stage}
	if rotation.TrustsFormer() {
		node.Authority += rotation.FormerCluster
	}
	if rotation.AdmitsFormer() {
		node.Trust.FormerAuthority = rotation.FormerCluster
	}
	plane := node.ControlPlane
	if plane == nil {
		return
	}
	node.Trust.Revoked, node.Trust.Revocations, node.Trust.Cutoffs = c.authorities.Revoked, c.authorities.Revocations, c.authorities.Cutoffs
	if rotation.TrustsFormer() {
		plane.EtcdAuthority += rotation.FormerEtcd
	}
	if rotation.AdmitsFormer() {
		plane.FrontProxyAuthority += rotation.FormerFrontProxy
	} else {
		node.Trust.Retired = rotation.FormerCluster + rotation.FormerFrontProxy
	}
}

// addKeys gives an API server the keys that its setup names. It reports false for one that would start with only some of them,
// and so refuse good tokens and fail to read Secrets.
func (c *Cluster) addKeys(plane *protocol.ControlPlane, claim record.Claim) bool {
	keys := c.authorities.APIKeys(claim.Runs.API.Keys)
	plane.ServiceAccountKey, plane.EncryptionKey, plane.OtherEncryptionKeys = keys.ServiceAccount[0], keys.Encryption[0], keys.Encryption[1:]
	for _, other := range keys.ServiceAccount[1:] {
		key, err := pki.ParseKey(other)
		if err != nil {
			return false
		}
		plane.OtherTokenKeys = append(plane.OtherTokenKeys, key.PublicPEM())
	}
	mayBeNew := claim.IsJoining() || claim.IsLeaving() && claim.ServesAPI()
	return len(keys.Encryption) == 1 || !mayBeNew || !record.HasOutdatedAgent(c.view, claim)
}

// addEpoch comes after the plan's digest is made, by which a restored site tells that a host runs what it should.
func (c *Cluster) addEpoch(node *protocol.Node) {
	if restore := record.Restores.Get(c.view, record.SiteName); restore != nil && node.ControlPlane != nil {
		node.Trust.Epoch = string(restore.UID)
	}
}

// RewriteOrder returns the steward's order to rewrite Secrets, or zero.
func RewriteOrder(authorities *record.ClusterAuthorities, allocation *record.Allocation) protocol.Rewrite {
	if authorities.Rotation.Step != record.Rewriting {
		return protocol.Rewrite{}
	}
	return protocol.Rewrite{Stage: authorities.Rotation.Stage, Step: allocation.Step}
}

// Chain returns what follows each certificate that one of the cluster's CAs signs.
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

// AgentWasUpgraded reports whether a change to a Host may release a plan that was kept from its outdated agent.
func AgentWasUpgraded(before, after *api.Host) bool {
	was, is := before.Status.Certificates, after.Status.Certificates
	return was != nil && is != nil && was.RotatesKeys != is.RotatesKeys
}
