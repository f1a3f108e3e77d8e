package trust

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/text"
)

// tokenGrace is how long pods have to read their new tokens. A kubelet keeps tokens only in memory, and writes new ones
// as it starts; client-go reads the file again each minute.
const tokenGrace = 2 * time.Minute

// tokenRenewal is the time in which a kubelet that has not restarted renews a pod's usual token.
const tokenRenewal = time.Hour

// revise has the API servers take up a change of keys, one at a time. The stage keeps hosts from any plan that a restored store has from before it.
func revise(a *record.ClusterAuthorities, change func(ring *record.Keyring)) {
	a.Keyring.Before = a.APIKeys(a.Keyring.Revision)
	change(&a.Keyring)
	a.Keyring.Revision++
	a.Rotation.Stage++
}

func acceptKeys(_ *store.Tx, s subject, _ time.Time) error {
	revise(s.authorities, func(ring *record.Keyring) {
		ring.ServiceAccountKey, ring.EncryptionKey, ring.ElectionKey = pki.NewKey().PEM(), keyring.New(), keyring.New()
	})
	return nil
}

func switchKeys(_ *store.Tx, s subject, _ time.Time) error {
	a := s.authorities
	revise(a, func(ring *record.Keyring) {
		if ring.DigestKey == nil {
			ring.DigestKey = a.EncryptionKey
		}
		a.ServiceAccountKey, ring.ServiceAccountKey = ring.ServiceAccountKey, a.ServiceAccountKey
		a.EncryptionKey, ring.EncryptionKey = ring.EncryptionKey, a.EncryptionKey
	})
	return nil
}

// orderRewrite also switches the election's key: every gateway has just restarted, and so accepts the new one.
func orderRewrite(tx *store.Tx, s subject, now time.Time) error {
	a := s.authorities
	a.ElectionKey, a.Keyring.ElectionKey = a.Keyring.ElectionKey, a.ElectionKey
	a.Rotation.Restarted = now
	return raiseStage(tx, s, now)
}

func dropKeys(_ *store.Tx, s subject, _ time.Time) error {
	revise(s.authorities, func(ring *record.Keyring) { ring.ServiceAccountKey, ring.EncryptionKey, ring.Restored = "", nil, nil })
	return nil
}

// forgetKeys comes once no host uses the old ones.
func forgetKeys(a *record.ClusterAuthorities) {
	a.Keyring.Before, a.Keyring.ElectionKey = record.APIKeys{}, nil
}

// agentsBehind leaves out workers, who have none of these keys.
func (s subject) agentsBehind(view store.View) string {
	old := record.OutdatedAgents(view, s.allocation, func(c record.Claim) bool { return c.IsControlPlane() || c.IsActive() && c.Group == api.GatewaysGroup })
	if len(old) == 0 {
		return ""
	}
	return fmt.Sprintf("the agent of %s is too old to replace the keys for service accounts and for Secrets. The rotation waits for an administrator to run `muster upgrade agents`", text.List(old))
}

// apiServersLeft also waits for a host that is leaving, for as long as it serves.
func (s subject) apiServersLeft(view store.View, now time.Time) string {
	if slices.ContainsFunc(s.allocation.Claims, func(c record.Claim) bool {
		return c.IsControlPlane() && (c.IsStaying() || c.ServesAPI()) &&
			(c.Runs.API.Keys != s.authorities.Keyring.Revision || c.IsRestarting())
	}) {
		return s.rolloutBlocker()
	}
	return s.hostsBehind(view, now)
}

func (s subject) tokensReadAt() time.Time { return s.authorities.Rotation.Restarted.Add(tokenGrace) }

func (s subject) tokensRenewedAt() time.Time {
	return s.authorities.Rotation.Restarted.Add(tokenRenewal)
}

// leavingNodes returns those that the rollout has not restarted, and whose pods may be held there by a drain that does not end.
func (s subject) leavingNodes(view store.View) (hosts []string) {
	for _, c := range s.allocation.Claims {
		if c.IsNode() && c.Runs.Node.Restarts != s.allocation.Restarts && record.IsConnected(record.Hosts.Get(view, c.Host)) {
			hosts = append(hosts, c.Host)
		}
	}
	return hosts
}

func (s subject) oldKeysNeeded(view store.View, now time.Time) string {
	seen, order := record.Observations.Get(view, s.allocation.Name), plan.RewriteOrder(s.authorities, s.allocation)
	switch open := record.OrdersOf(view, s.allocation); {
	case open.Restore != nil:
		return "waiting for the restore of etcd to finish"
	case seen == nil || seen.Report.Etcd == nil || seen.Report.Etcd.Rewritten != order:
		if seen != nil && seen.Report.Problem != "" {
			return seen.Report.Problem
		}
		return "waiting for " + s.allocation.Steward + " to rewrite the Secrets"
	case seen.Report.Etcd.HasPods && now.Before(s.tokensReadAt()):
		return "pods have until " + s.tokensReadAt().UTC().Format(time.RFC3339) + " to read their new tokens"
	case len(s.leavingNodes(view)) > 0 && now.Before(s.tokensRenewedAt()):
		return fmt.Sprintf("waiting for %s to leave, or for the tokens of its pods to be renewed by %s", text.List(s.leavingNodes(view)), s.tokensRenewedAt().UTC().Format(time.RFC3339))
	case open.Snapshot != nil:
		// A snapshot is stored with the keys that the cluster has when it arrives.
		return fmt.Sprintf("waiting for snapshot %s, which may need the old key; the condition %s says if it fails", open.Snapshot.Name, api.ClusterBackedUp)
	}
	return s.hostsBehind(view, now)
}
