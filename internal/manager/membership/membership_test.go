package membership_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func TestWorkMovesAtOnceAndNeedsNoReplacement(t *testing.T) {
	inSite(t, func(s *site) {
		a, b, c := s.start("a"), s.start("b"), s.start("c")
		s.addClusters(12)
		s.expect("a*:4 b:4 c:4")
		s.start("d")
		s.expect("a*:3 b:3 c:3 d:3")
		c.Cut()
		s.expect("a*:4 b:4 d:4")
		b.stop()
		s.expect("a*:6 d:6")
		a.Freeze()
		s.expect("d*:12")
	})
}

func TestNewClusterIsWorkedOnBeforeItIsAssigned(t *testing.T) {
	inSite(t, func(s *site) {
		s.start("a")
		s.start("b")
		key := s.addCluster()
		s.expect("a*:0 b:0")
		if signed := record.Clusters.Get(s.view(), key).Status.Version; signed != "a" {
			t.Errorf("the cluster was worked on by %q, not by the leader", signed)
		}
	})
}

func TestDeletedClustersLeaveTheAssignment(t *testing.T) {
	inSite(t, func(s *site) {
		s.start("a")
		s.start("b")
		s.addClusters(4)
		doomed := record.Members.Get(s.view(), "b").Status.Clusters
		s.must(s.records.Update(s.Context(), func(tx *store.Tx) error {
			for _, key := range doomed {
				record.Clusters.Delete(tx, key)
			}
			return nil
		}))
		time.Sleep(time.Second)
		s.expect("a*:1 b:1")
	})
}

func TestAThousandClustersCostFewWritesAndThenNone(t *testing.T) {
	inSite(t, func(s *site) {
		s.start("a")
		s.start("b")
		s.start("c")
		began := s.view().Revision()
		for range 1000 {
			s.addCluster()
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(time.Second)
		s.expect("a*:334 b:333 c:333")
		changes, err := s.view().Since(began)
		s.must(err)
		written := 0
		for _, change := range changes {
			if change.Kind == record.Members.Kind {
				written++
			}
		}
		if written > 150 {
			t.Errorf("Members were written %d times", written)
		}
		rested := s.view().Revision()
		if time.Sleep(time.Minute); s.view().Revision() != rested {
			t.Error("the managers write while nothing happens")
		}
	})
}

func TestReplicaDisplacesItsOldSelf(t *testing.T) {
	for title, names := range map[string][2]string{
		"under the same name":                        {"muster-1", "muster-1"},
		"under a name that misses the pattern":       {"odd", "odd"},
		"with a start time that sorts first as text": {"muster-1_999", "muster-1_1000"},
		"with a clock that is behind":                {"muster-1_2000", "muster-1_1000"},
	} {
		t.Run(title, func(t *testing.T) {
			inSite(t, func(s *site) {
				old := s.start(names[0])
				s.start("a-stranger")
				s.start("another.stranger")
				s.addClusters(6)
				held := record.Members.Get(s.view(), names[0]).Status.Clusters

				s.start(names[1])
				s.expect("a-stranger:2 another.stranger:2 " + names[1] + "*:2")
				if now := record.Members.Get(s.view(), names[1]).Status.Clusters; strings.Join(now, ",") != strings.Join(held, ",") {
					t.Errorf("it held %v and now holds %v", held, now)
				}
				if err := <-old.ended; !errors.Is(err, membership.ErrDisplaced) {
					t.Errorf("the old self ended with %v", err)
				}
			})
		})
	}
}

func TestPatternSaysWhichNamesAreOneReplica(t *testing.T) {
	inSite(t, func(s *site) {
		s.start("east-1")
		s.start("west-1")
		s.expect("east-1*:0 west-1:0")
		s.pattern = regexp.MustCompile(`^muster\.([0-9]+)\.`)
		s.start("muster.2.abcdef")
		s.start("muster.3.abcdef")
		s.start("muster.2.012345")
		s.expect("east-1*:0 muster.2.012345:0 muster.3.abcdef:0 west-1:0")
	})
	for text, want := range map[string]string{"(": "not a regular expression", "muster-[0-9]+": "has no group"} {
		if _, err := membership.ParsePattern(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the pattern %q: %v", text, err)
		}
	}
	for _, name := range []string{"", "a/b", "..", "a b", strings.Repeat("a", 254)} {
		if membership.CheckName(name) == nil {
			t.Errorf("the name %q is accepted", name)
		}
	}
}

func TestOldSelfThatWakesDoesNotTakeItsPlaceBack(t *testing.T) {
	inSite(t, func(s *site) {
		old := s.start("muster-0_1")
		s.addClusters(2)
		old.Freeze()
		s.start("muster-0_2")
		before := s.view().Revision()
		old.Heal()
		if err := <-old.ended; !errors.Is(err, membership.ErrDisplaced) || s.view().Revision() != before {
			t.Errorf("the old self ended with %v, after %d writes", err, s.view().Revision()-before)
		}
		s.expect("muster-0_2*:2")
	})
}

func TestLoneManagerThatLosesItsLeaseCarriesOn(t *testing.T) {
	inSite(t, func(s *site) {
		s.start("a")
		s.addClusters(2)
		before := s.view().Revision()
		leases, _ := s.backend.Keys(s.Context(), membership.LeasePrefix)
		s.backend.Expire(leases[0])
		synctest.Wait()
		if again, _ := s.backend.Keys(s.Context(), membership.LeasePrefix); len(again) != 1 || s.view().Revision() != before {
			t.Errorf("the leases are %v, and %d records were written", again, s.view().Revision()-before)
		}
		s.expect("a*:2")
	})
}

func TestManagerThatIsCutOffSaysSoAndReturns(t *testing.T) {
	inSite(t, func(s *site) {
		a, b := s.start("a"), s.start("b")
		s.addClusters(4)
		a.Cut()
		s.expect("b*:4")
		if !a.cutOff.Load() || b.cutOff.Load() {
			t.Errorf("cut off: a %t, b %t", a.cutOff.Load(), b.cutOff.Load())
		}
		a.Heal()
		time.Sleep(3 * time.Second)
		s.expect("a:2 b*:2")
		if a.cutOff.Load() {
			t.Error("a is still cut off")
		}
	})
}

func TestWriteOfAPausedManagerIsFenced(t *testing.T) {
	for title, shareOf := range map[string]func(membership.Term) controller.Share{
		"for a cluster": membership.Term.Clusters, "for the site": membership.Term.Site, "for a host": membership.Term.Hosts,
	} {
		t.Run(title, func(t *testing.T) {
			inSite(t, func(s *site) {
				a := s.start("a")
				s.start("b")
				s.addClusters(2)
				key := record.Members.Get(s.view(), "a").Status.Clusters[0]

				// This loop outlives its term, like a goroutine that has not been scheduled since.
				late := &lateWriter{manager: a, decided: make(chan struct{}), resume: make(chan struct{}), verdict: make(chan error, 1)}
				loop := controller.NewLoop(late, shareOf(*a.term.Load()))
				go controller.NewGroup(a.records, discard, loop).Run(s.Context())
				loop.Add(key)
				<-late.decided
				a.Freeze()
				s.expect("b*:2")
				a.Heal()
				time.Sleep(3 * time.Second)
				s.expect("a:1 b*:1")

				before := s.view().Revision()
				close(late.resume)
				if err := <-late.verdict; !errors.Is(err, store.ErrFenced) || s.view().Revision() != before {
					t.Errorf("the late write ended with %v", err)
				}
			})
		})
	}
}
