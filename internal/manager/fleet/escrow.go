package fleet

import (
	"crypto/sha256"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

const (
	// A seal waits sealSpacing for each other cluster that is waiting. So a lone change is sealed at once,
	// and when hundreds of clusters change together, one seal covers several of a cluster's steps.
	sealSpacing = 50 * time.Millisecond
	// restFactor is how much longer than sealing took a cluster rests before its next seal. Only large ones notice.
	restFactor = 10
	// longestSealWait bounds both.
	longestSealWait = 5 * time.Second
)

// sealID is equal for two seals that hold the same under the same key.
type sealID struct {
	digest [sha256.Size]byte
	key    string
}

// sealQueue has the UIDs of the clusters whose seals may be out of date.
type sealQueue struct {
	due workqueue.TypedInterface[string]

	mu      sync.Mutex
	waiting sets.Set[string]
	// resting says when each cluster that was sealed a moment ago may be sealed again.
	resting map[string]time.Time
}

func (q *sealQueue) add(uid string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.waiting.Has(uid) {
		q.schedule(uid, time.Duration(len(q.waiting))*sealSpacing)
	}
}

// hurry is add for keys and revocations, which wait for no other cluster.
func (q *sealQueue) hurry(uid string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.schedule(uid, 0)
}

func (q *sealQueue) schedule(uid string, delay time.Duration) {
	q.waiting.Insert(uid)
	if delay = min(max(delay, time.Until(q.resting[uid])), longestSealWait); delay > 0 {
		time.AfterFunc(delay, func() { q.due.Add(uid) })
	} else {
		q.due.Add(uid)
	}
}

// take reports whether a cluster that has come due is to be sealed now. If so, call rest when that is done.
func (q *sealQueue) take(uid string) (rest func(), ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	began := time.Now()
	maps.DeleteFunc(q.resting, func(_ string, until time.Time) bool { return !until.After(began) })
	switch _, resting := q.resting[uid]; {
	case !q.waiting.Has(uid):
		return nil, false
	case resting:
		q.schedule(uid, 0)
		return nil, false
	}
	q.waiting.Delete(uid)
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.resting[uid] = time.Now().Add(min(restFactor*time.Since(began), longestSealWait))
	}, true
}

// sealable returns a cluster's records, and the sessions here that are to keep them, each with its claim's UID.
func (f *Fleet) sealable(view store.View, allocation *record.Allocation) (records *escrow.Records, keepers map[*session]string) {
	if allocation == nil || isWithheld(view, allocation) {
		return nil, nil
	}
	keepers = map[*session]string{}
	for _, claim := range allocation.Claims {
		// An unverified host may have a later seal than the store could make.
		if s := f.session(claim.Host); s != nil && claim.IsControlPlane() && s.isServed(view) && !record.IsUnverified(view, claim.Host) {
			keepers[s] = claim.UID
		}
	}
	if len(keepers) > 0 {
		records = escrow.Gather(view, allocation)
	}
	if records == nil {
		return nil, nil
	}
	return records, keepers
}

// seal makes one seal for all of a cluster's hosts that lack it.
func (f *Fleet) seal(uid string) {
	rest, ok := f.seals.take(uid)
	if !ok {
		return
	}
	defer rest()
	view := f.Store.Snapshot()
	records, keepers := f.sealable(view, record.Allocations.Get(view, uid))
	if records == nil {
		return
	}
	key := f.Store.Keys()
	id := sealID{records.Digest(), key.ID()}
	// Only this goroutine writes a session's sealed.
	if maps.DeleteFunc(keepers, func(s *session, _ string) bool { return s.sealed == id }); len(keepers) == 0 {
		return
	}
	sealed, err := records.Seal(view, key)
	if err != nil {
		f.Log.Warn("cannot seal a cluster's keys for its hosts", "cluster", records.Allocation.Cluster, "error", err)
	}
	for s, claim := range keepers {
		s.mu.Lock()
		if s.sealed = id; sealed != nil {
			own := *sealed
			own.Claim = claim
			s.post(escrowSlot, protocol.Down{Escrow: &own})
		}
		s.mu.Unlock()
	}
}
