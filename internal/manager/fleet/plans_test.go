package fleet

import (
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// interrupted is a view that calls meanwhile when it is asked whether the site has been restored.
type interrupted struct {
	store.View
	meanwhile func()
}

func (v interrupted) Get(kind *store.Kind, key string) store.Object {
	if kind == record.Restores.Kind {
		v.meanwhile()
	}
	return v.View.Get(kind, key)
}

func TestAWithheldPlanNeverOvertakesTheWholeOne(t *testing.T) {
	options := store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)}
	view := must(must(store.Image{Records: map[string][]byte{}}.Amend(options, func(tx *store.Tx) error {
		return record.Restores.Put(tx, &record.Restore{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}})
	})).Open(options))
	s, plan := &session{host: "h1", sending: true}, protocol.Plan{Node: &protocol.Node{ControlPlane: &protocol.ControlPlane{}}}
	otherWorker := sync.OnceFunc(func() { s.offer(view, plan) })
	s.offer(interrupted{view, func() {
		// The host's report has shown that it may have its plan. The other worker goes first if it can.
		s.denials.safe.Store(true)
		if s.denials.heard.Store(true); s.mu.TryLock() {
			s.mu.Unlock()
			otherWorker()
		}
	}}, plan)
	if otherWorker(); s.unsent[planSlot].Plan.Node == nil {
		t.Error("the host is left with the plan that runs nothing")
	}
}
