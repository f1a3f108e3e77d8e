package fleet

import (
	"crypto/sha256"
	"sync"
	"time"

	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// restFactor is how much longer than sealing took a courier waits before it seals again. Only large clusters notice.
const restFactor = 10

// courier keeps the escrow of one session's host up to date. Like plans, escrows that have been overtaken are skipped.
type courier struct {
	mu       sync.Mutex
	revision uint64
	// unsent waits for the sender, which exists only while sending is true, and which owns sent and sentKey.
	unsent  *store.Snapshot
	sending bool
	sent    [sha256.Size]byte
	sentKey string
}

// resealed returns the UIDs of the clusters whose escrows a change touches though it leaves their plans alone.
func resealed(view *store.Snapshot, change store.Change) (clusters []string) {
	switch change.Kind {
	case record.Kubeconfigs.Kind:
		return []string{change.Object().GetNamespace()}
	case record.SiteKeys.Kind:
		if before, after, _ := record.SiteKeys.Changed(change); after != nil && (before == nil || before.Current != after.Current) {
			for allocation := range record.Allocations.All(view) {
				clusters = append(clusters, allocation.Name)
			}
		}
	case record.Tenants.Kind:
		for cluster := range record.Clusters.Prefix(view, change.Key+"/") {
			clusters = append(clusters, string(cluster.UID))
		}
	case record.Identities.Kind:
		if _, after, _ := record.Identities.Changed(change); after != nil && after.Serial.Renewals == 0 {
			if holder, _ := record.HolderOf(view, change.Key); holder != nil {
				return []string{holder.Name}
			}
		}
	case record.Hosts.Kind:
		if before, after, _ := record.Hosts.Changed(change); before != nil && after != nil && before.Generation != after.Generation {
			if holder, _ := record.HolderOf(view, change.Key); holder != nil {
				return []string{holder.Name}
			}
		}
	}
	return clusters
}

func (f *Fleet) resealCluster(view *store.Snapshot, allocation *record.Allocation) {
	if allocation == nil || isWithheld(view, allocation) {
		return
	}
	for _, claim := range allocation.Claims {
		if claim.IsControlPlane() {
			f.reseal(view, claim.Host)
		}
	}
}

func (f *Fleet) reseal(view *store.Snapshot, host string) {
	// An unverified host may have a later seal than the store could make.
	if record.IsUnverified(view, host) {
		return
	}
	f.mu.Lock()
	l := f.hosts[host]
	if l == nil || l.session == nil || !l.session.isEnrolled(view) {
		f.mu.Unlock()
		return
	}
	if l.courier == nil {
		l.courier = &courier{}
	}
	s, c := l.session, l.courier
	f.mu.Unlock()

	c.mu.Lock()
	defer c.mu.Unlock()
	if view.Revision() < c.revision {
		return
	}
	c.revision, c.unsent = view.Revision(), view
	if !c.sending {
		c.sending = true
		go f.sendEscrows(s, c)
	}
}

func (f *Fleet) sendEscrows(s *session, c *courier) {
	for {
		c.mu.Lock()
		view := c.unsent
		c.unsent, c.sending = nil, view != nil
		c.mu.Unlock()
		if view == nil {
			return
		}
		began := time.Now()
		allocation, claim := record.HolderOf(view, s.host)
		records := escrow.Gather(view, allocation)
		if records == nil {
			continue
		}
		var sealed *protocol.Escrow
		if digest, key := records.Digest(), f.Store.Keys(); digest != c.sent || key.ID() != c.sentKey {
			var err error
			if sealed, err = records.Seal(view, key); err != nil {
				f.Log.Warn("cannot seal a cluster's keys for its hosts", "cluster", allocation.Cluster, "error", err)
			}
			c.sent, c.sentKey = digest, key.ID()
		}
		rest := min(restFactor*time.Since(began), 5*time.Second)
		if sealed != nil {
			sealed.Claim = claim.UID
			s.stream.Send(protocol.Down{Escrow: sealed})
		}
		select {
		case <-time.After(rest):
		case <-s.ended:
			return
		}
	}
}
