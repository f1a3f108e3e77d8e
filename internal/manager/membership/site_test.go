package membership_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	sitecontroller "github.com/muster/muster/internal/manager/controller/site"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

var discard = slog.New(slog.DiscardHandler)

// site runs under synctest, so time stands still unless a test sleeps: what holds after synctest.Wait happened without any timer.
type site struct {
	*testing.T
	backend  *memkv.Backend
	records  *store.Store
	pattern  *regexp.Regexp
	clusters int
}

func inSite(t *testing.T, story func(*site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{T: t, backend: memkv.New()}
		s.records = s.open(s.backend)
		story(s)
	})
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) open(backend *memkv.Backend) *store.Store {
	records, err := store.Open(s.Context(), backend, store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	s.must(err)
	s.Cleanup(records.Close)
	return records
}

type manager struct {
	*memkv.Backend
	name    string
	records *store.Store
	cutOff  atomic.Bool
	term    atomic.Pointer[membership.Term]
	// ended has what Keep returned.
	ended chan error
	stop  func()
}

func (s *site) start(name string) *manager {
	m := &manager{Backend: s.backend.Client(), name: name, ended: make(chan error, 1)}
	m.records = s.open(m.Backend)

	ctx, cancel := context.WithCancel(s.Context())
	registration, err := membership.Join(ctx, membership.Config{
		Store: m.records, Backend: m.Backend, Name: name, Address: name + ":7443", Pattern: s.pattern, CutOff: m.cutOff.Store, Log: discard,
	})
	s.must(err)
	var running sync.WaitGroup
	m.stop = func() {
		cancel()
		running.Wait()
		synctest.Wait()
	}
	s.Cleanup(m.stop)
	running.Go(func() {
		defer cancel()
		m.ended <- registration.Keep(ctx)
	})
	running.Go(func() {
		registration.Serve(ctx, func(ctx context.Context, term membership.Term) {
			m.term.Store(&term)
			var loops sync.WaitGroup
			if term.Leader {
				loops.Go(func() {
					controller.NewGroup(m.records, discard, controller.NewLoop(&sitecontroller.Assigner{Store: m.records}, term.Site())).Run(ctx)
				})
			}
			controller.NewGroup(m.records, discard, controller.NewLoop(m, term.Clusters())).Run(ctx)
			loops.Wait()
		})
	})
	synctest.Wait()
	return m
}

// Declare implements controller.Reconciler.
func (m *manager) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "signing", Workers: 4,
		Reads: []controller.Input{
			controller.SameKey(record.Clusters.Kind).When(func(_ store.View, change store.Change) bool { return change.Before == nil }),
		},
		Owns: []*store.Kind{record.Clusters.Kind},
	}
}

// Reconcile signs a cluster with the manager's name.
func (m *manager) Reconcile(ctx context.Context, key string, _ controller.Queue) error {
	return m.records.Update(ctx, func(tx *store.Tx) error {
		cluster := record.Clusters.Get(tx, key).DeepCopy()
		if cluster == nil {
			return nil
		}
		cluster.Status.Version = m.name
		return record.Clusters.Put(tx, cluster)
	})
}

func (s *site) addCluster() string {
	s.clusters++
	cluster := api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("c", s.clusters)}}
	s.must(s.records.Update(s.Context(), func(tx *store.Tx) error { return record.Clusters.Put(tx, cluster.DeepCopy()) }))
	return store.KeyOf(&cluster)
}

func (s *site) addClusters(count int) {
	for range count {
		s.addCluster()
	}
	time.Sleep(time.Second)
}

func (s *site) view() *store.Snapshot {
	synctest.Wait()
	return s.records.Snapshot()
}

// expect checks the Members, written like "a*:2 b:1" with a star for the leader, and that each cluster's owner has worked on it last.
func (s *site) expect(want string) {
	s.Helper()
	view := s.view()
	var members []string
	for member := range record.Members.All(view) {
		star := map[bool]string{true: "*"}[member.Status.Leader]
		members = append(members, fmt.Sprintf("%s%s:%d", member.Name, star, len(member.Status.Clusters)))
		for _, key := range member.Status.Clusters {
			if signed := record.Clusters.Get(view, key).Status.Version; signed != member.Name {
				s.Errorf("%s is assigned to %s and was last worked on by %s", key, member.Name, cmp.Or(signed, "nobody"))
			}
		}
	}
	if got := strings.Join(members, " "); got != want {
		s.Fatalf("the members are %q, not %q", got, want)
	}
}

// lateWriter decides to delete a cluster, and does so only when it is resumed.
type lateWriter struct {
	manager         *manager
	decided, resume chan struct{}
	verdict         chan error
}

func (*lateWriter) Declare() controller.Declaration {
	return controller.Declaration{Owns: []*store.Kind{record.Clusters.Kind}}
}

func (w *lateWriter) Reconcile(ctx context.Context, key string, _ controller.Queue) error {
	close(w.decided)
	<-w.resume
	w.verdict <- w.manager.records.Update(ctx, func(tx *store.Tx) error {
		record.Clusters.Delete(tx, key)
		return nil
	})
	return nil
}
