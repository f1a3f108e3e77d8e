//go:build linux

package soak

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/protocol"
)

// A manager writes these whenever it starts, so crashing at them would never end.
var upkeep = []string{"members", "links"}

func isOfTheLife(paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		kind, _, _ := strings.Cut(path, "/")
		return !slices.Contains(upkeep, kind)
	})
}

// The manager dies before it sends a commit. Its next process gets one through, and dies before it learns so.
func TestACrashBeforeAndAfterEveryCommit(t *testing.T) {
	t.Parallel()
	wanted, hosts := shape{controlPlanes: 1, minor: firstMinor, patient: true}, 1
	apply := func(v visit) error { return v.applyCluster(clusterName, wanted) }
	changing := func(change func()) func(visit) error {
		return func(v visit) error {
			change()
			return apply(v)
		}
	}
	life := []func(visit) error{apply}
	if isSoak() {
		hosts, life = 4, append(life,
			func(v visit) error { return v.applyApp("web", 2, 80) },
			changing(func() { wanted.controlPlanes, wanted.workers = 3, 1 }),
			changing(func() { wanted.minor = firstMinor + 1 }),
			changing(func() { wanted.controlPlanes, wanted.workers = 1, 0 }),
			func(v visit) error {
				return v.Apps(v.tenant).DeleteCollection(v.ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
			},
			func(v visit) error {
				v.site.ownService(v.tenant, protocol.Wish{UID: "a", Service: "default/a", Families: []protocol.FamilyWish{{}}})
				return nil
			},
			func(v visit) error { v.site.addFleet(); return nil },
			func(v visit) error { return v.applyTemplate(firstMinor, 1) },
			func(v visit) error { v.site.setPods(fleetTenant+"/a", 1); return nil },
		)
		hosts += fleetHosts
	}

	s := newSite(t, "etcd", 1, hosts)
	m := s.managers[0]
	var befores, afters atomic.Int64
	crash := func(count *atomic.Int64) {
		count.Add(1)
		if tap := m.tap(); tap != nil {
			_ = tap.process.Kill()
			<-tap.ended
		}
	}
	before := func(paths []string) {
		if isOfTheLife(paths) && befores.Load() == afters.Load() {
			crash(&befores)
		}
	}
	after := func(paths []string) {
		if isOfTheLife(paths) {
			crash(&afters)
		}
	}
	s.settle(time.Second)
	m.before.Store(&before)
	m.after.Store(&after)
	s.patience = 5 * patience
	for _, event := range life {
		s.insist("the change is accepted", func(ctx context.Context) error { return event(visit{m, ctx, tenants[0]}) })
		s.settle(time.Second)
	}
	s.clear(2 * time.Second)
	if t.Logf("the manager crashed before %d commits and after %d; judged: %v", befores.Load(), afters.Load(), s.judge.Seen()); afters.Load() < 5 {
		t.Error("that is too few for a cluster's life")
	}
}
