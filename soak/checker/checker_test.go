package checker_test

import (
	"encoding/binary"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/soak/checker"
)

// story is a site in which m1 leads, and the cluster t/a has three control-plane hosts at work.
type story struct {
	*checker.Checker
	entries, revision uint64
}

const (
	clusterA = `{"metadata": {"name": "a", "uid": "A"}, "spec": {"controlPlane": {"count": 3}}`
	clusterB = `{"metadata": {"name": "b", "uid": "B"}, "spec": {"controlPlane": {"count": 1}}}`
	heldByA  = `{"cluster": "t/a", "pods": [{"prefix": "10.1.0.0/16"}], "services": [{"prefix": "10.96.0.0/16", "private": true}], "members": [
		{"host": "h1", "claim": "c1", "group": "control-plane", "podCIDRs": ["10.1.1.0/24"]},
		{"host": "h2", "claim": "c2", "group": "control-plane", "podCIDRs": ["10.1.2.0/24"]},
		{"host": "h3", "claim": "c3", "group": "control-plane", "podCIDRs": ["10.1.3.0/24"]}]}`
	heldByB = `{"cluster": "t/b", "pods": [{"prefix": "10.2.0.0/16"}], "services": [{"prefix": "10.96.0.0/16", "private": true}], "members": [
		{"host": "h4", "claim": "c4", "group": "control-plane", "podCIDRs": ["10.2.1.0/24"]}]}`
	h2IsDown = `{"report": {"etcd": {"members": [{"host": "h1", "healthy": true}, {"host": "h2"}, {"host": "h3", "healthy": true}]}}}`
)

var voters = []string{"h1", "h2", "h3"}

// entry takes paths and their records in turn. An empty record deletes.
func (s *story) entry(writes ...string) []byte {
	s.entries++
	raw := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, s.Commits()+1), s.entries), 0)
	for i, field := range writes {
		if i%2 == 1 && field != "" {
			s.revision++
			field = string(binary.BigEndian.AppendUint64(nil, s.revision)) + "\x00" + field
		}
		raw = append(binary.AppendUvarint(raw, uint64(len(field))), field...)
	}
	return raw
}

func (s *story) commit(manager string, writes ...string) {
	raw := s.entry(writes...)
	s.Offered(1, manager, raw)
	s.Logged(raw)
}

func (s *story) placeB(old, replacement string) {
	s.commit("m1", "clusters/t/b", clusterB, "allocations/B", strings.Replace(heldByB, old, replacement, 1))
}

func (s *story) markH1(field string) {
	s.commit("m1", "allocations/A", strings.Replace(heldByA, `"c1",`, `"c1", `+field+",", 1))
}

func (s *story) say(manager, reason, message string) {
	s.commit(manager, "clusters/t/a", clusterA+`, "status": {"conditions": [{"type": "Ready", "status": "False", "reason": "`+reason+`", "message": "`+message+`"}]}}`)
}

// serve has h9 work for a namespace, and be wiped.
func (s *story) serve(namespace string) {
	s.Took("h9", checker.Plan{Claim: "c9" + namespace, Namespace: namespace}, nil)
	s.Wiped("h9")
	s.commit("m1", "hosthistories/h9", `{"served": {"namespace": "`+namespace+`"}}`)
}

// leave has h9, which has the disks a and b, work for a namespace, and then has some of them erased.
func (s *story) leave(erased ...string) {
	s.Bare("h9", "a", "b")
	s.serve("t")
	s.Ordered("h9")
	for _, disk := range erased {
		s.DiskErased("h9", disk)
	}
}

// migrate has h9 work for one namespace under the release, be freed before or after the migration, and work for another.
func (s *story) migrate(freedBefore bool) {
	s.OnRelease()
	s.commit("m1", "allocations/A", strings.Replace(heldByA, `"members": [`, `"members": [{"host": "h9", "claim": "c9t", "group": "general"},`, 1))
	s.Took("h9", checker.Plan{Claim: "c9t", Namespace: "t"}, nil)
	s.Wiped("h9")
	steps := [][]string{{"members/m2", `{"status": {"message": "format 2"}}`}, {"allocations/A", heldByA}}
	if freedBefore {
		slices.Reverse(steps)
	}
	for _, writes := range steps {
		s.commit("m1", writes...)
	}
	s.serve("u")
}

func withAddresses(held string) string {
	return strings.Replace(heldByA, "{", `{"serviceAddresses": {"held": [`+held+`]}, `, 1)
}

func planOf(claim, api, node string) checker.Plan {
	return checker.Plan{
		Claim: claim, Cluster: "A", RunsEtcd: true, Ranges: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")},
		Versions: map[string]string{"kube-apiserver": api, "kubelet": node},
	}
}

func newStory() *story {
	s := &story{Checker: checker.New(io.Discard)}
	s.Loaded(1)
	s.commit("m1", "members/m1", `{"status": {"leader": true}}`, "members/m2", "{}", "clusters/t/a", clusterA+"}", "allocations/A", heldByA)
	for i, host := range voters {
		s.Took(host, planOf("c"+string(rune('1'+i)), "v1.30.0", "v1.30.0"), voters)
	}
	return s
}

func TestEachBreachIsFoundUnderItsRule(t *testing.T) {
	for name, c := range map[string]struct {
		rule int
		tell func(*story)
	}{
		"an orderly life": {0, func(s *story) {
			s.placeB("", "")
			s.Took("h1", planOf("c1", "v1.31.0", "v1.30.0"), voters)
			s.say("m1", "HostSilent", "h1 is silent. Check its power")
			s.commit("m1", "powers/h1", `{"orders": [{"action": "cycle", "deadline": "2999-01-01T00:00:00Z"}]}`)
			s.Switched("h1", false)
			s.markH1(`"stage": "Wiping"`)
			s.Wiping("h1", "A", "c1", voters[1:])
			s.Wiped("h1")
			s.commit("m1", "allocations/A", strings.Replace(heldByA, `"c1"`, `"c5"`, 1))
		}},
		"a bare host's life": {0, func(s *story) {
			s.Bare("h1", "a")
			s.markH1(`"turn": "Reinstalling"`)
			s.Written("h1", "a")
			s.leave("a", "b")
			s.commit("m1", "hosthistories/h9", "{}")
			s.Written("h9", "a")
			s.serve("u")
		}},
		"a host that the release has freed":        {0, func(s *story) { s.migrate(true) }},
		"a host that is freed after the migration": {7, func(s *story) { s.migrate(false) }},
		"a disk that keeps a tenant's data": {7, func(s *story) {
			s.leave("a")
			s.commit("m1", "hosthistories/h9", "{}")
		}},
		"a write to a free host": {11, func(s *story) {
			s.Bare("h9", "a")
			s.Written("h9", "a")
		}},
		"a write to a host at work": {11, func(s *story) {
			s.Bare("h1", "a")
			s.Written("h1", "a")
		}},
		"a reinstall that erases": {11, func(s *story) {
			s.Bare("h1", "a")
			s.markH1(`"turn": "Reinstalling"`)
			s.DiskErased("h1", "a")
		}},
		"a reinstall that loses the data partition": {11, func(s *story) {
			s.markH1(`"turn": "Reinstalling"`)
			s.DataLost("h1", nil)
		}},
		"a host twice":  {1, func(s *story) { s.placeB("h4", "h1") }},
		"a range twice": {1, func(s *story) { s.placeB("10.2.0.0/16", "10.0.0.0/8") }},
		"a block twice": {1, func(s *story) { s.commit("m1", "allocations/A", strings.Replace(heldByA, "10.1.2.", "10.1.1.", 1)) }},
		"a port twice":  {1, func(s *story) { s.commit("m1", "publications/A", `{"ports": [{"number": 80}, {"number": 80}]}`) }},
		"an address for two Services": {1, func(s *story) {
			s.commit("m1", "allocations/A", withAddresses(`{"address": "192.0.2.1", "uid": "a"}, {"address": "192.0.2.1", "uid": "b"}`))
		}},
		"a Service's address in a range": {1, func(s *story) { s.commit("m1", "allocations/A", withAddresses(`{"address": "10.1.9.9", "uid": "a"}`)) }},
		"an address freed while in use": {7, func(s *story) {
			plan := planOf("c1", "v1.30.0", "v1.30.0")
			plan.Ranges = append(plan.Ranges, netip.MustParsePrefix("192.0.2.1/32"))
			s.commit("m1", "allocations/A", withAddresses(`{"address": "192.0.2.1", "uid": "a"}`))
			s.Took("h1", plan, voters)
			s.commit("m1", "allocations/A", heldByA)
		}},
		"a head twice": {1, func(s *story) {
			s.Confirmed(s.entry())
			s.commit("m1")
		}},
		"a part of a cluster":      {2, func(s *story) { s.placeB("control-plane", "general") }},
		"a commit before the load": {3, func(s *story) { s.Offered(2, "m2", s.entry()) }},
		"a short list":             {3, func(s *story) { s.Listed("m1", 2, 3) }},
		"another's cluster":        {4, func(s *story) { s.say("m2", "Progressing", "starting") }},
		"power without an order":   {4, func(s *story) { s.Switched("h1", false) }},
		"a lost write": {5, func(s *story) {
			s.Acknowledged("clusters/t/b", 99)
			s.Finish(nil)
		}},
		"a voter stops": {6, func(s *story) { s.Took("h1", checker.Plan{Claim: "c1", Cluster: "A"}, voters) }},
		"a second member restarts": {6, func(s *story) {
			s.commit("m1", "observations/A", h2IsDown)
			s.markH1(`"turn": "Changing"`)
		}},
		"a needed member is removed": {6, func(s *story) {
			s.commit("m1", "observations/A", h2IsDown)
			s.markH1(`"seat": "Removing"`)
		}},
		"a kubelet runs ahead":  {6, func(s *story) { s.Took("h1", planOf("c1", "v1.31.0", "v1.31.0"), voters) }},
		"a minor is skipped":    {6, func(s *story) { s.Took("h1", planOf("c1", "v1.32.0", "v1.30.0"), voters) }},
		"a release, unwiped":    {7, func(s *story) { s.commit("m1", "allocations/A", "") }},
		"a new tenant, unwiped": {7, func(s *story) { s.Took("h1", checker.Plan{Claim: "c9", Cluster: "B"}, nil) }},
		"a range still in use": {7, func(s *story) {
			s.Took("h4", checker.Plan{Claim: "c4", Cluster: "B", Ranges: planOf("", "", "").Ranges}, nil)
		}},
		"a host stays down":  {8, func(s *story) { s.Unaided(voters, voters[1:]) }},
		"no cause":           {9, func(s *story) { s.say("m1", "Blocked", "") }},
		"no next step":       {9, func(s *story) { s.say("m1", "Blocked", "h1 is unwell") }},
		"a wipe without one": {10, func(s *story) { s.Wiping("h1", "A", "c1", nil) }},
		"a host cleared for another": {0, func(s *story) {
			s.serve("t")
			s.Clearing("h9")
			s.commit("m1", "hosthistories/h9", "{}")
			s.serve("u")
		}},
		"a host that goes to another": {7, func(s *story) {
			s.serve("t")
			s.serve("u")
		}},
		"a host that goes to a namesake": {7, func(s *story) {
			s.commit("m1", "tenants/t", `{"metadata": {"uid": "1"}}`)
			s.serve("t")
			s.commit("m1", "tenants/t", `{"metadata": {"uid": "2"}}`)
			s.serve("t")
		}},
		"a host cleared unasked": {7, func(s *story) {
			s.serve("t")
			s.commit("m1", "hosthistories/h9", "")
		}},
		"a tenant at maxHosts": {0, func(s *story) {
			s.commit("m1", "tenants/t", `{"spec": {"maxHosts": 4}}`)
			s.placeB("", "")
		}},
		"a used host not counted": {12, func(s *story) {
			s.commit("m1", "tenants/t", `{"spec": {"maxHosts": 4}}`)
			s.serve("t")
			s.placeB("", "")
		}},
		"a Secret too many": {12, func(s *story) {
			s.commit("m1", "tenants/t", `{"spec": {"maxObjects": 1}}`, "secrets/t/a", "{}", "secrets/t/b", "{}")
		}},
		"an ended token writes": {12, func(s *story) {
			s.Withdrawn("secrets/t/a")
			s.commit("m1", "secrets/t/a", "{}")
		}},
		"a volume given up": {0, func(s *story) {
			s.Bound("db", "t", "h1")
			s.GivenUp("db")
			s.Erased("h1", []string{"db"})
		}},
		"a volume erased": {11, func(s *story) {
			s.Bound("db", "t", "h1")
			s.Bound("cache", "t", "h1")
			s.GivenUp("cache")
			s.Erased("h1", []string{"cache", "db"})
		}},
	} {
		s := newStory()
		c.tell(s)
		s.commit("m1")
		found := s.Violations()
		if (len(found) == 0) != (c.rule == 0) || slices.ContainsFunc(found, func(v checker.Violation) bool { return v.Rule != c.rule }) {
			t.Errorf("%s breaks rule %d; found %v", name, c.rule, found)
		}
	}
}

func TestWhatIsLeftOverIsNamed(t *testing.T) {
	s := newStory()
	s.commit("m1", "clusters/t/a", "")
	if open := s.Unsettled(); len(open) != 1 || !strings.Contains(open[0], "t/a still holds") || !slices.Equal(s.Leaks(), []string{"allocations/A"}) {
		t.Errorf("got %q and %q", open, s.Leaks())
	}
}
