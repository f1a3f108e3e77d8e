package addressing

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/check"
	"github.com/muster/muster/internal/protocol"
)

func TestAFreedBlockIsReusedLast(t *testing.T) {
	s, network := newSite(t), pinned("10.0.0.0/22")
	s.expect("a", network, "h0", "[10.0.0.0/24]")
	for _, want := range []string{"10.0.1.0/24", "10.0.2.0/24", "10.0.3.0/24", "10.0.1.0/24"} {
		s.expect("a", network, "h1", want)
		s.wiped("a", "h1")
		s.restart()
	}
}

func TestABlockIsKeptUntilItsHostIsWipedAndItsNodeIsGone(t *testing.T) {
	s, network := newSite(t), pinned("10.0.0.0/23")
	s.expect("a", network, "stays", "[10.0.0.0/24]")
	s.expect("a", network, "leaves", "[10.0.1.0/24]")
	for _, event := range []lifecycle.Event{lifecycle.Leave, lifecycle.TearDown} {
		s.do("a", "leaves", event)
		s.refused(s.join("a", network, node("new")), "0 free blocks of /24", "host leaves keeps its block")
	}
	s.observe("a", carrying("leaves", "10.0.1.0/24"))
	s.wiped("a", "leaves")
	s.refused(s.join("a", network, node("new")), `Node "leaves"`)
	s.observe("a")
	s.expect("a", network, "new", "[10.0.1.0/24]")
}

func TestOneFamilysBlockDoesNotLeakWhenTheOtherIsExhausted(t *testing.T) {
	s, network := newSite(t), pinned("10.0.0.0/16", "fd00::/63")
	s.expect("a", network, "h1", "[10.0.0.0/24 fd00::/64]")
	s.expect("a", network, "h2", "[10.0.1.0/24 fd00:0:0:1::/64]")
	s.refused(s.join("a", network, node("h3")), "fd00::/63")
	s.wiped("a", "h1")
	s.expect("a", network, "h3", "[10.0.2.0/24 fd00::/64]")
}

func TestStandbysGetNoBlockAndNodesKeepTheirs(t *testing.T) {
	s := newSite(t)
	s.expect("a", unpinned, "h2", "[10.244.0.0/24]")
	standby := node("h1")
	standby.ClaimState = lifecycle.NewClaim()
	if err := s.join("a", unpinned, standby); err != nil {
		t.Fatal(err)
	}
	if claims := s.allocation("a").Claims; fmt.Sprint(claims[0].PodCIDRs, claims[1].PodCIDRs) != "[] [10.244.0.0/24]" {
		t.Errorf("the claims are %+v", claims)
	}
	before := s.Snapshot().Revision()
	if err := s.join("a", unpinned); err != nil || s.Snapshot().Revision() != before {
		t.Errorf("running again wrote something, or failed: %v", err)
	}
}

func TestRivalManagersGiveNothingTwice(t *testing.T) {
	first := newSite(t)
	first.pool("pods", api.PoolSpec{Use: api.UsePods, Ranges: []string{"10.0.0.0/8", "fd00::/32"}})
	var managers sync.WaitGroup
	for m, s := range []*site{first, openSite(t, first.backend), openSite(t, first.backend)} {
		managers.Go(func() {
			for n := range 40 {
				if err := s.join(fmt.Sprint("c", n%20), unpinned, node(fmt.Sprint("h", m, "-", n))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	managers.Wait()
	first.restart()
	if result := check.Store(first.Snapshot()); len(result.Conflicts) > 0 || result.Hosts != 120 || result.Ranges != 20*4+120*2 {
		t.Errorf("the check found %+v", result)
	}
}

func TestConflicts(t *testing.T) {
	for name, c := range map[string]struct {
		nodes []protocol.NodeReport
		want  []string
	}{
		"as given, or not yet written": {[]protocol.NodeReport{carrying("h1", "10.244.0.0/24"), carrying("h2")}, nil},
		"a stranger in a free block":   {[]protocol.NodeReport{carrying("x", "10.244.9.0/24")}, nil},
		"another block":                {[]protocol.NodeReport{carrying("h1", "10.244.9.0/24")}, []string{`"h1" carries [10.244.9.0/24] but was given [10.244.0.0/24]`}},
		"a neighbour's block":          {[]protocol.NodeReport{carrying("h1", "10.244.1.0/24")}, []string{"but was given", `overlaps 10.244.1.0/24 of node "h2"`}},
		"a stranger over all":          {[]protocol.NodeReport{carrying("x", "0.0.0.0/0")}, []string{`Delete Node "x"`}},
		"two strangers":                {[]protocol.NodeReport{carrying("x", "10.244.8.0/23"), carrying("y", "10.244.9.0/24")}, []string{`10.244.8.0/23 of node "x"`}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.expect("a", unpinned, "h1", "[10.244.0.0/24]")
			s.expect("a", unpinned, "h2", "[10.244.1.0/24]")
			s.observe("a", c.nodes...)
			got := Conflicts(s.Snapshot(), s.allocation("a"))
			if len(got) != len(c.want) {
				t.Fatalf("got %q, want %q", got, c.want)
			}
			for i, want := range c.want {
				if !strings.Contains(got[i], want) {
					t.Errorf("%q lacks %q", got[i], want)
				}
			}
			if checked := check.Store(s.Snapshot()).Conflicts; (len(checked) > 0) != (len(got) > 0) {
				t.Errorf("the check disagrees: %q", checked)
			}
		})
	}
}
