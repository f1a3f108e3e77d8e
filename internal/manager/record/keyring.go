package record

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// KeyringFormat is the first format of the store in which a cluster may have a Keyring, or Cutoffs.
const KeyringFormat = 2

// Keyring is the keys that a cluster accepts besides those that it uses.
type Keyring struct {
	// Revision rises with each change that API servers must restart for. Before is what those run that have yet to.
	Revision int     `json:"revision,omitempty"`
	Before   APIKeys `json:"before,omitzero"`
	// ServiceAccountKey, EncryptionKey and ElectionKey are the new keys early in a rotation, and the old ones later.
	ServiceAccountKey string `json:"serviceAccountKey,omitempty"`
	EncryptionKey     []byte `json:"encryptionKey,omitempty"`
	ElectionKey       []byte `json:"electionKey,omitempty"`
	// Restored decrypt the Secrets of the snapshot that etcd was last restored from, until the next rotation.
	Restored [][]byte `json:"restored,omitempty"`
	// DigestKey is the cluster's first EncryptionKey, once that has been replaced. Apps' digests are keyed with it,
	// and new digests would restart their pods.
	DigestKey []byte `json:"digestKey,omitempty"`
}

// APIKeys are those of one API server. The first of each kind signs or encrypts.
type APIKeys struct {
	ServiceAccount []string `json:"serviceAccount"`
	Encryption     [][]byte `json:"encryption"`
}

// APIKeys returns the keys for an API server that has been given a Revision.
func (a *ClusterAuthorities) APIKeys(revision int) APIKeys {
	ring := a.Keyring
	keys := APIKeys{ServiceAccount: []string{a.ServiceAccountKey}, Encryption: [][]byte{a.EncryptionKey}}
	if revision != ring.Revision && len(ring.Before.Encryption) > 0 {
		keys = ring.Before
	} else if ring.EncryptionKey != nil {
		keys.ServiceAccount, keys.Encryption = append(keys.ServiceAccount, ring.ServiceAccountKey), append(keys.Encryption, ring.EncryptionKey)
	}
	keys.Encryption = slices.Concat(keys.Encryption, without(ring.Restored, keys.Encryption))
	return keys
}

// OtherEncryptionKeys returns the keys besides EncryptionKey that a Secret in etcd may need.
func (a *ClusterAuthorities) OtherEncryptionKeys() [][]byte {
	return a.APIKeys(a.Keyring.Revision).Encryption[1:]
}

func without(keys, unwanted [][]byte) [][]byte {
	return slices.DeleteFunc(slices.Clone(keys), func(key []byte) bool {
		return slices.ContainsFunc(unwanted, func(other []byte) bool { return bytes.Equal(key, other) })
	})
}

// EncryptionKeys returns all that a snapshot's Secrets may need.
func (k *DataKeys) EncryptionKeys() [][]byte {
	return append([][]byte{k.EncryptionKey}, k.OtherEncryptionKeys...)
}

// Adopt lets a cluster read the Secrets of a snapshot that it is restored from. It goes on signing and encrypting with its own keys,
// since the snapshot's may have been replaced for a leak. Its steward has tokens made anew that another key has signed.
func (a *ClusterAuthorities) Adopt(view store.View, allocation *Allocation, keys *DataKeys) error {
	if AwaitsFormat(view, KeyringFormat) != nil {
		// No key has ever been replaced, and older managers know of no others.
		a.ServiceAccountKey, a.EncryptionKey = keys.ServiceAccountKey, keys.EncryptionKey
		return nil
	}
	restored := without(keys.EncryptionKeys(), [][]byte{a.EncryptionKey})
	if a.Rotation.Step != "" {
		// A host that has yet to take the step may have another EncryptionKey.
		restored = keys.EncryptionKeys()
	}
	if old := OutdatedAgents(view, allocation, Claim.IsControlPlane); len(old) > 0 && len(without(restored, [][]byte{a.EncryptionKey})) > 0 {
		return fmt.Errorf("its Secrets have another key than the cluster's, which the agent of %s is too old to take. Have an administrator run `muster upgrade agents`", text.List(old))
	}
	a.Keyring.Restored = restored
	return nil
}

// Revive lets the new CAs of a cluster that is brought back read its snapshot's Secrets. Its own keys stay new, since nothing
// says whether the snapshot's were replaced before it was deleted. Where it could have only one key for Secrets, that is the last it had.
func (a *ClusterAuthorities) Revive(view store.View, snapshot *api.Snapshot, keys *DataKeys) {
	if AwaitsFormat(view, KeyringFormat) != nil || mayGetOutdatedAgent(view) {
		a.EncryptionKey = keys.EncryptionKey
		for _, other := range SnapshotsNamed(view, snapshot.Namespace, snapshot.Status.Cluster) {
			if later := SnapshotKeys.Get(view, store.KeyOf(other)); later != nil && other.Status.ClusterUID == snapshot.Status.ClusterUID {
				a.EncryptionKey = later.EncryptionKey
			}
		}
	}
	a.Keyring.Restored = without(keys.EncryptionKeys(), [][]byte{a.EncryptionKey})
}

// mayGetOutdatedAgent reports whether an available host's agent ignores a Keyring. Those are the agents that do not renew.
func mayGetOutdatedAgent(view store.View) bool {
	for identity := range Identities.All(view) {
		if host := Hosts.Get(view, identity.Name); !identity.Renews && host != nil && host.Status.Phase == api.HostAvailable && IsConnected(host) {
			return true
		}
	}
	return false
}

// StatusIsAbout reports whether a Host's status speaks of this claim, and not of an earlier one. host may be nil.
func StatusIsAbout(host *api.Host, claim Claim) bool {
	return host != nil && host.Status.Claim != nil && host.Status.Claim.UID == claim.UID
}

// CertificatesOf ignores what a Host's status says about any other claim than the host's. It returns nil if that leaves nothing.
func CertificatesOf(view store.View, claim Claim) *api.HostCertificates {
	host := Hosts.Get(view, claim.Host)
	if !StatusIsAbout(host, claim) {
		return nil
	}
	return host.Status.Certificates
}

// HasOutdatedAgent reports whether a host's agent is known to ignore a Keyring and Cutoffs.
func HasOutdatedAgent(view store.View, claim Claim) bool {
	standing := CertificatesOf(view, claim)
	return standing != nil && !standing.RotatesKeys
}

// OutdatedAgents returns the claims' hosts that have an outdated agent. Nothing waits for a covered one.
func OutdatedAgents(view store.View, allocation *Allocation, wanted func(Claim) bool) (hosts []string) {
	for _, claim := range allocation.Claims {
		if wanted(claim) && HasOutdatedAgent(view, claim) && !IsCovered(view, claim) {
			hosts = append(hosts, claim.Host)
		}
	}
	return hosts
}
