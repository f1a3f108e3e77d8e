package recovery_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

type site struct {
	*managertest.Site
	machines map[string]*managertest.Machine
}

// newSite has Pools for three clusters. A restored store's cursors are back at the first cut, which is the one most likely in use.
func newSite(t *testing.T, hosts int) site {
	t.Parallel()
	s := site{Site: managertest.NewSite(t)}
	s.machines = s.AddHosts(hosts)
	for use, within := range map[api.PoolUse]string{api.UsePods: "10.128.0.0/14", api.UseEndpoints: "192.168.9.4/30"} {
		pool := &api.Pool{ObjectMeta: metav1.ObjectMeta{Name: string(use)}, Spec: api.PoolSpec{Use: use, Ranges: []string{within}}}
		_, err := s.Pools().Create(t.Context(), pool, metav1.CreateOptions{})
		s.Must(err)
	}
	return s
}

func (s site) ready(name string, workers int32) *api.Cluster {
	s.T.Helper()
	s.CreateCluster(name, 1, workers)
	cluster, _ := s.AwaitReason(name, api.ReasonReady)
	return cluster
}

func (s site) backUp() *backup.Backup {
	s.T.Helper()
	stream, err := s.Backup(s.T.Context())
	s.Must(err)
	defer stream.Close()
	saved, err := backup.Read(stream)
	s.Must(err)
	return saved
}

// restore is restoreWithSeals for hosts that keep no sealed records, as under an older agent.
func (s site) restore(saved *backup.Backup) {
	s.T.Helper()
	s.StopManager()
	for name := range s.machines {
		// With a directory in its place, a seal that is still on its way cannot be saved either.
		s.Eventually(name+" has no seal", func() error { return errors.Join(os.RemoveAll(s.sealFile(name)), os.Mkdir(s.sealFile(name), 0o700)) })
	}
	s.restoreWithSeals(saved)
}

func (s site) sealFile(host string) string {
	return filepath.Join(s.machines[host].Config.DataDir, "escrow.json")
}

// restoreWithSeals loses the store, and starts the manager on a new one.
func (s site) restoreWithSeals(saved *backup.Backup) {
	s.T.Helper()
	s.StopManager()
	key, err := manager.ReadKey(filepath.Join(s.First.Dir, manager.KeyFileName))
	s.Must(err)
	image, err := saved.NextEpoch(key, time.Now())
	s.Must(err)
	s.Backend = memkv.New()
	s.First.Backend = s.Backend
	s.Must(store.Import(s.T.Context(), s.Backend, image))
	s.StartManager()
	// Machines go on joining with the site's token.
	_, err = s.ConfirmTokens(s.T.Context(), api.Confirmation{All: true})
	s.Must(err)
}

func (s site) resume() {
	s.T.Helper()
	_, err := s.ResumeRestore(s.T.Context())
	s.Must(err)
}

// awaitReview waits until the differences in hosts and clusters are these, each as its kind, name and hosts. It returns all that they say.
func (s site) awaitReview(want ...string) (said string) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("the review has %q", want), func() error {
		review, err := s.ReviewRestore(s.T.Context())
		var got []string
		for _, d := range review.Differences {
			if len(d.Hosts) > 0 {
				got = append(got, difference(d.Kind, d.Name, d.Hosts...))
			}
		}
		if said = fmt.Sprint(review.Differences); err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("it has %s", said)
		}
		return err
	})
	return said
}

func difference(kind api.DifferenceKind, name string, hosts ...string) string {
	return fmt.Sprint(kind, " ", name, " ", hosts)
}

// plans returns the digest of the plan that each host follows, once all that was sent to it has arrived.
func (s site) plans(hosts []string) (digests []string) {
	s.T.Helper()
	for _, name := range hosts {
		s.First.AwaitLink(name)
		unverified := record.UnverifiedHosts.Get(s.Records(), name)
		if unverified == nil || unverified.Holding == nil {
			s.T.Fatalf("the UnverifiedHost of %s is %+v", name, unverified)
		}
		digests = append(digests, unverified.Holding.Plan)
	}
	return digests
}

func (s site) wantRunning(cluster string, hosts []string) {
	s.T.Helper()
	for _, name := range hosts {
		if running := s.machines[name].Running(); running != "default/"+cluster {
			s.T.Errorf("%s runs %q, want %s", name, running, cluster)
		}
	}
}

func (s site) wantApart(old, young *api.Cluster, oldHosts []string) {
	s.T.Helper()
	youngHosts := s.HostsOf(young.Name)
	if young.Status.EndpointMode != api.EndpointFloating || young.Status.Endpoint == old.Status.Endpoint || young.Status.PodCIDRs[0] == old.Status.PodCIDRs[0] ||
		slices.ContainsFunc(youngHosts, func(host string) bool { return slices.Contains(oldHosts, host) }) {
		s.T.Errorf("%s has %v, %s and %v; %s has %v, %s and %v",
			old.Name, oldHosts, old.Status.Endpoint, old.Status.PodCIDRs, young.Name, youngHosts, young.Status.Endpoint, young.Status.PodCIDRs)
	}
}

func (s site) wantWords(said string, words ...string) {
	s.T.Helper()
	for _, word := range words {
		if !strings.Contains(said, word) {
			s.T.Errorf("want %q in: %s", word, said)
		}
	}
}

// awaitRefusal waits until a cluster is Unschedulable in these words.
func (s site) awaitRefusal(name, words string) {
	s.T.Helper()
	s.Eventually(name+" is refused", func() error {
		if _, message := s.AwaitReason(name, api.ReasonUnschedulable); !strings.Contains(message, words) {
			return fmt.Errorf("want %q in: %s", words, message)
		}
		return nil
	})
}
