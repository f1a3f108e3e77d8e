package controller_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/testenv"
)

// rig is one loop over a store in memory. It is also that loop's Reconciler and its log.
type rig struct {
	*testing.T
	records     *store.Store
	declaration controller.Declaration
	work        func(ctx context.Context, key string) error

	mu   sync.Mutex
	ran  []string
	said strings.Builder
}

func (r *rig) Declare() controller.Declaration { return r.declaration }

func (r *rig) Reconcile(ctx context.Context, key string, _ controller.Queue) error {
	r.note(key)
	return r.work(ctx, key)
}

func (r *rig) note(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ran = append(r.ran, what)
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.said.Write(line)
}

// inRig runs a test on a loop that by default is woken by Clusters, and owns a Pool of each one's name.
func inRig(t *testing.T, prepare, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
		if err != nil {
			t.Fatal(err)
		}
		defer records.Close()
		r := &rig{T: t, records: records, declaration: controller.Declaration{
			Name: "test", Reads: []controller.Input{controller.SameKey(record.Clusters.Kind)}, Owns: []*store.Kind{record.Pools.Kind},
		}}
		r.work = r.addPool
		prepare(r)
		defer testenv.Background(controller.NewGroup(records, slog.New(slog.NewTextHandler(r, nil)), controller.NewLoop(r, controller.Everything{})).Run)()
		test(r)
	})
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func (r *rig) addPool(ctx context.Context, key string) error {
	return r.records.Update(ctx, func(tx *store.Tx) error { return record.Pools.Put(tx, &api.Pool{ObjectMeta: named(key)}) })
}

func (r *rig) write(change func(*store.Tx) error) {
	r.Helper()
	if err := r.records.Update(r.Context(), change); err != nil {
		r.Fatal(err)
	}
	synctest.Wait()
}

func (r *rig) put(kind *store.Kind, object store.Object) {
	r.Helper()
	r.write(func(tx *store.Tx) error { _, err := tx.Put(kind, object); return err })
}

func (r *rig) addCluster(name string) {
	r.put(record.Clusters.Kind, &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name, UID: "uid-" + types.UID(name)}})
}

func (r *rig) freeze(frozen bool) {
	r.put(record.Restores.Kind, &record.Restore{ObjectMeta: named(record.SiteName), Frozen: frozen})
}

// expect compares the keys that have run since the last call, and the Pools.
func (r *rig) expect(ran, pools string) {
	r.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	var names []string
	for pool := range record.Pools.All(r.records.Snapshot()) {
		names = append(names, pool.Name)
	}
	slices.Sort(r.ran)
	if got := strings.Join(slices.Compact(r.ran), " "); got != ran || strings.Join(names, " ") != pools {
		r.Fatalf("ran %q and made %v; want %q and [%s]", got, names, ran, pools)
	}
	r.ran = nil
}

func (r *rig) expectSaid(words ...string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, word := range words {
		if !strings.Contains(r.said.String(), word) {
			r.Errorf("the log lacks %q:\n%s", word, &r.said)
		}
	}
}

func TestOnlyDeclaredInputsQueueKeys(t *testing.T) {
	inRig(t, func(r *rig) {
		r.addCluster("before")
		r.declaration.Reads = append(r.declaration.Reads, controller.Consults(record.Hosts.Kind), controller.Gathers("burst", time.Second, record.Releases.Kind))
	}, func(r *rig) {
		r.expect("before", "before")
		r.put(record.Hosts.Kind, &api.Host{ObjectMeta: named("h1")})
		r.put(record.Releases.Kind, &api.Release{ObjectMeta: named("v1")})
		r.addCluster("after")
		r.expect("after", "after before")
		time.Sleep(time.Second)
		r.expect("burst", "after before burst")
	})
}

func TestAControllerWritesOnlyWhatItOwns(t *testing.T) {
	inRig(t, func(r *rig) {
		r.work = func(ctx context.Context, key string) error {
			return r.records.Update(ctx, func(tx *store.Tx) error {
				if key == "greedy" {
					record.Clusters.Delete(tx, key)
				}
				record.Hosts.Get(tx, key)
				return record.Pools.Put(tx, &api.Pool{ObjectMeta: named(key)})
			})
		}
	}, func(r *rig) {
		r.addCluster("greedy")
		r.addCluster("modest")
		r.expect("greedy modest", "modest")
		r.expectSaid(controller.Undeclared, "wrote=clusters", "read=hosts")
	})
}

func TestAFrozenSiteHoldsEveryControllerThatDoesNotSayOtherwise(t *testing.T) {
	inRig(t, func(r *rig) { r.freeze(true) }, func(r *rig) {
		r.addCluster("a")
		r.expect("", "")
		r.freeze(false)
		r.expect("a", "a")
	})
	inRig(t, func(r *rig) { r.freeze(true); r.declaration.Held = controller.Never }, func(r *rig) {
		r.addCluster("a")
		r.expect("a", "a")
	})
}

func TestAFreezeRefusesAStepThatHadBegun(t *testing.T) {
	var resume chan struct{}
	inRig(t, func(r *rig) {
		resume = make(chan struct{})
		r.work = func(ctx context.Context, key string) error { <-resume; return r.addPool(ctx, key) }
	}, func(r *rig) {
		r.addCluster("a")
		r.freeze(true)
		close(resume)
		r.expect("a", "")
		r.freeze(false)
		r.expect("a", "a")
	})
}

func TestAnUnverifiedHostHoldsOnlyItsCluster(t *testing.T) {
	verify := func(tx *store.Tx) error { record.UnverifiedHosts.Delete(tx, "h1"); return nil }
	prepare := func(r *rig) {
		r.put(record.UnverifiedHosts.Kind, &record.UnverifiedHost{ObjectMeta: named("h1"), Expected: "uid-held"})
		r.declaration.Held = controller.WithItsCluster
	}
	inRig(t, func(r *rig) {
		prepare(r)
		// What describes a held key may not do its work.
		r.declaration.Describe = func(ctx context.Context, key string, _ controller.Queue) error {
			r.note("described")
			return r.addPool(ctx, key)
		}
	}, func(r *rig) {
		r.addCluster("held")
		r.addCluster("free")
		r.expect("described free", "free")
		r.write(verify)
		r.expect("held", "free held")
	})
	inRig(t, func(r *rig) {
		prepare(r)
		r.addCluster("held")
		r.addCluster("free")
		r.declaration.Reads = []controller.Input{controller.Wakes("all", record.Clusters.Kind)}
		r.work = func(ctx context.Context, _ string) error {
			for _, subjects := range [][]string{{"free"}, {"held"}, {"free", "held"}} {
				if ctx, err := controller.Regarding(ctx, subjects...); !errors.Is(err, store.ErrFenced) {
					_ = r.addPool(ctx, strings.Join(subjects, "-"))
				}
			}
			return nil
		}
	}, func(r *rig) {
		r.expect("all", "free")
		r.write(verify)
		r.expect("held", "free free-held held")
	})
}

func TestAPanicFailsOneKeyLoudly(t *testing.T) {
	before := controller.Panics()
	inRig(t, func(r *rig) {
		r.declaration.Reads = append(r.declaration.Reads, controller.On(record.Hosts, func(controller.Change[*api.Host]) { panic("a bad input") }))
		attempts := 0
		r.work = func(ctx context.Context, key string) error {
			if key == "bad" {
				if attempts++; attempts == 1 {
					panic("a bad record")
				}
			}
			return r.addPool(ctx, key)
		}
	}, func(r *rig) {
		r.put(record.Hosts.Kind, &api.Host{ObjectMeta: named("h1")})
		r.addCluster("bad")
		r.addCluster("good")
		r.expect("bad good", "good")
		r.expectSaid(controller.Panicked, "a bad record", "key=bad", "a bad input", "key=h1", "loop_test.go")
		time.Sleep(time.Second)
		r.expect("bad", "bad good")
	})
	if counted := controller.Panics() - before; counted != 2 {
		t.Errorf("counted %d panics", counted)
	}
}
