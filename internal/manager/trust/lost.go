package trust

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// A site that is restored from a backup has lost the kubeconfigs that were issued and revoked since. Its hosts keep denying
// the revoked ones and tell it so, and a cutoff ends the others without their IDs.

const (
	// maxRevoked and maxCutoffs bound what hosts can add to the store. They go on denying the rest by themselves.
	maxRevoked = 3 * maxKubeconfigs
	maxCutoffs = 64
)

// restoredAt returns the time of the site's last restore in Unix milliseconds, or 0.
func restoredAt(view store.View) int64 {
	if restore := record.Restores.Get(view, record.SiteName); restore != nil {
		return max(restore.CreationTimestamp.UnixMilli(), 0)
	}
	return 0
}

// lostUntil returns when every kubeconfig from before the last restore has expired.
func lostUntil(view store.View) time.Time {
	return time.UnixMilli(restoredAt(view)).Add(pki.Year + KeptAfterExpiry)
}

// mayHaveLost reports whether the cluster may have unexpired kubeconfigs that the store has no record of.
func (s subject) mayHaveLost(view store.View, now time.Time) bool {
	return now.Before(lostUntil(view)) && s.cluster.CreationTimestamp.UnixMilli() <= restoredAt(view)
}

func isUser(name string) bool { return name == adminUser || name == plainUser || objection(name) == "" }

func isID(id string) bool {
	return len(id) == idLength && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

// cutoff ends all of a user's kubeconfigs, or everyone's, from before now.
func (s subject) cutoff(view store.View, user string) (protocol.Cutoffs, error) {
	if err := record.AwaitsFormat(view, record.KeyringFormat); err != nil {
		return nil, route.Errorf(http.StatusConflict, "none was revoked, since those that the site's restore has lost cannot be ended yet: %v. Meanwhile, revoke the others by their IDs", err)
	}
	if _, has := s.authorities.Cutoffs[user]; !has && user != protocol.EveryUser && len(s.authorities.Cutoffs) >= maxCutoffs {
		return nil, route.Errorf(http.StatusConflict, "since the site's restore, the kubeconfigs of %d users have been revoked by name, which is the most; revoke by ID, or run `muster kubeconfig %s --revoke all`",
			maxCutoffs, s.argument())
	}
	return protocol.Cutoffs{user: max(time.Now().UnixMilli(), restoredAt(view), s.authorities.Cutoffs.Of(user)+1)}, nil
}

// deny adds to what the API servers refuse. It raises the count above any that a host may have, so that none seems to heed this already.
func (s subject) deny(view store.View, denials protocol.Denials, now time.Time) {
	a := s.authorities
	both := a.Denials().With(denials)
	a.Revoked, a.Cutoffs = both.Revoked, both.Cutoffs
	if restored := restoredAt(view); a.Revocations < restored {
		a.RestoredRevocations, a.Revocations = a.Revocations, max(restored, now.UnixMilli())
	}
	for _, claim := range s.allocation.Claims {
		if claim.IsControlPlane() {
			a.Revocations = max(a.Revocations, min(certificatesOf(view, claim).Revocations, 1<<53))
		}
	}
	a.Revocations++
}

// hasLostRevocations reports whether a host's count is from a store that was lost, and so its list may be longer than this store's.
func (s subject) hasLostRevocations(view store.View, standing api.HostCertificates) bool {
	a, restored := s.authorities, restoredAt(view)
	if a.Revocations < restored {
		return standing.Revocations > a.Revocations
	}
	return standing.Revocations > a.RestoredRevocations && standing.Revocations < restored
}

// TakeBack stores the revocations that a control-plane host says its plan lacks. claim and holding may be nil.
func TakeBack(tx *store.Tx, allocation *record.Allocation, claim *record.Claim, holding *protocol.Holding) error {
	if claim == nil || !claim.IsControlPlane() || holding == nil || holding.Claim != claim.UID || holding.Unlisted == nil || holding.Unlisted.IsZero() {
		return nil
	}
	cluster, now := record.ClusterOf(tx, allocation), time.Now()
	if cluster == nil || restoredAt(tx) != 0 && !now.Before(lostUntil(tx)) {
		return nil
	}
	s, ok := subjectOf(tx, cluster)
	if !ok {
		return nil
	}
	missing := s.credible(tx, holding.Unlisted.Beyond(s.authorities.Denials()), now)
	if missing.IsZero() {
		return nil
	}
	s.deny(tx, missing, now)
	if err := record.Authorities.Put(tx, s.authorities); err != nil {
		return err
	}
	return s.announce(tx, record.Event{Reason: "RevocationsTakenBack", Message: "took revocations of kubeconfigs that the store had lost back from host " + claim.Host})
}

// credible leaves of a host's word what this site could have ordered, and what there is room for.
func (s subject) credible(view store.View, said protocol.Denials, now time.Time) protocol.Denials {
	ids := slices.DeleteFunc(slices.Clone(said.Revoked), func(id string) bool { return !isID(id) })
	taken := protocol.Denials{Revoked: ids[:min(len(ids), max(maxRevoked-len(s.authorities.Revoked), 0))], Cutoffs: protocol.Cutoffs{}}
	if record.AwaitsFormat(view, record.KeyringFormat) != nil {
		return taken
	}
	for _, user := range slices.Sorted(maps.Keys(said.Cutoffs)) {
		hasRoom := len(s.authorities.Cutoffs)+len(taken.Cutoffs) < maxCutoffs
		// One from a lost store is older than the restore, or as good as.
		if said.Cutoffs[user] <= min(now.UnixMilli(), restoredAt(view)+time.Minute.Milliseconds()) && (user == protocol.EveryUser || isUser(user) && hasRoom) {
			taken.Cutoffs[user] = said.Cutoffs[user]
		}
	}
	return taken
}

// KeepDenials returns a cluster's sealed CAs, with whatever the store has revoked besides, as it may have since its restore.
func KeepDenials(view store.View, sealed *record.ClusterAuthorities) *record.ClusterAuthorities {
	merged, stored := *sealed, record.Authorities.Get(view, sealed.Name)
	if stored == nil {
		return &merged
	}
	if missing := stored.Denials().Beyond(sealed.Denials()); !missing.IsZero() {
		subject{allocation: &record.Allocation{}, authorities: &merged}.deny(view, missing, time.Now())
		merged.Revocations = max(merged.Revocations, stored.Revocations+1)
	}
	return &merged
}

// WhyUnsafeToPlan says why a plan from a restored store could make a host admit a revoked kubeconfig again, or returns "".
// That takes an agent which is too old to keep the revocations that a plan lacks, or to say which it has.
func WhyUnsafeToPlan(view store.View, host string, report *protocol.Report) string {
	allocation, claim := record.HolderOf(view, host)
	held := report.Holding
	if restoredAt(view) == 0 || claim == nil || !claim.IsControlPlane() || report.Claim != claim.UID || held != nil && (held.Unlisted != nil || held.Standby) {
		return ""
	}
	// A restore without a UID was made by an older Muster, whose plans the host has had since.
	if restore := record.Restores.Get(view, record.SiteName); restore.Epoch > 0 && restore.UID == "" && !record.Held(view, record.ClusterOf(view, allocation)) {
		return ""
	}
	s := subject{allocation: allocation, authorities: record.Authorities.Get(view, allocation.Name)}
	if s.authorities == nil {
		return ""
	}
	// An agent counts only what it has seen its API server heed.
	counted := report.Certificates != nil && (report.Certificates.Revocations > 0 || report.Progress != nil && report.Progress.Done)
	if counted && !s.hasLostRevocations(view, *report.Certificates) {
		return ""
	}
	return fmt.Sprintf("%s may deny kubeconfigs that were revoked after the site's backup, and its agent is too old to say which. "+
		"It gets no new plan until an administrator has run `muster upgrade agents`", host)
}

// SweepLost forgets the revocations that no Kubeconfig stands for, once nothing that they could be about is unexpired.
func SweepLost(tx *store.Tx, cluster *api.Cluster, now time.Time) error {
	s, ok := subjectOf(tx, cluster)
	if !ok || restoredAt(tx) == 0 || now.Before(lostUntil(tx)) {
		return nil
	}
	a := s.authorities
	known := slices.DeleteFunc(slices.Clone(a.Revoked), func(id string) bool { return record.Kubeconfigs.Get(tx, store.Key(a.Name, id)) == nil })
	if len(known) == len(a.Revoked) && len(a.Cutoffs) == 0 {
		return nil
	}
	a.Revoked, a.Cutoffs = known, nil
	return record.Authorities.Put(tx, a)
}

// KeptAfterExpiry keeps a kubeconfig revoked for an API server whose clock is behind.
const KeptAfterExpiry = time.Hour
