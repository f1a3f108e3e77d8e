package placement

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/api"
)

// TestMain seeds the property tests. The command line can still override both values.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "5000")
	os.Exit(m.Run())
}

func drawRequest(t *rapid.T) Request {
	var request Request
	for _, name := range []string{api.ControlPlaneGroup, "a", "b"}[:rapid.IntRange(1, 3).Draw(t, "groups")] {
		var options []option
		if flavor := rapid.SampledFrom([]string{"", "", "x", "y"}).Draw(t, "selector"); flavor != "" {
			options = append(options, selecting("flavor="+flavor))
		}
		if key := rapid.SampledFrom([]string{"rack", "rack", "zone", ""}).Draw(t, "spread"); key != "" {
			options = append(options, spread(key, rapid.IntRange(0, 2).Draw(t, "max")))
		}
		options = append(options, running(rapid.SampledFrom([]string{"", "", "p", "q"}).Draw(t, "image")))
		request.Groups = append(request.Groups, newSpec(name, rapid.IntRange(1, 2).Draw(t, "count"), rapid.IntRange(0, 1).Draw(t, "standby"), options...))
	}
	for i := range 9 - rapid.IntRange(0, 5).Draw(t, "fewer hosts") {
		line := fmt.Sprint("h", i)
		for _, words := range [][]string{
			{"rack=1", "rack=2", "rack=3", "rack=4", "rack=5", ""},
			{"zone=1", "zone=2"},
			{"flavor=x", "flavor=y"},
			{"os:p", "os:q", "os:p", "os:q", "os:r", ""},
			{"", "", "off", "", "", "off", "cordoned", "Claimed"},
		} {
			line += " " + rapid.SampledFrom(words).Draw(t, "word")
		}
		request.Hosts = append(request.Hosts, host(line))
		if g := rapid.IntRange(-12, len(request.Groups)-1).Draw(t, "holder"); g >= 0 && rapid.Bool().Draw(t, "held") {
			request.Held = append(request.Held, Assignment{request.Hosts[i].Name, request.Groups[g].Name, rapid.Bool().Draw(t, "standby")})
		}
	}
	return request
}

// byGroup lists each group's hosts.
type byGroup map[string][]*api.Host

// mayJoin states the rules afresh, without the package's help.
func mayJoin(request Request, g api.WorkerGroup, others []*api.Host, h *api.Host) bool {
	held := slices.ContainsFunc(request.Held, func(a Assignment) bool { return a.Host == h.Name })
	if held || h.Status.Phase != api.HostAvailable || h.Spec.Unschedulable || len(others) >= int(g.Count+g.Standby) {
		return false
	}
	if g.Selector != nil && g.Selector.MatchLabels["flavor"] != h.Labels["flavor"] || g.Image != "" && h.Status.OS == nil {
		return false
	}
	return g.Spread == nil || h.Labels[g.Spread.Key] != "" && (g.Spread.Max == 0 || neighbours(g, others, h) < int(g.Spread.Max))
}

func neighbours(g api.WorkerGroup, others []*api.Host, h *api.Host) (n int) {
	for _, other := range others {
		if g.Spread != nil && other.Labels[g.Spread.Key] == h.Labels[g.Spread.Key] {
			n++
		}
	}
	return n
}

// score is the pairs that share a zone in a control plane without a spread, those that share a domain in the
// control plane, those among workers, the hosts that need another image, and those that are off. It is nil unless every group is full.
func score(request Request, placed byGroup) []int {
	total := make([]int, 5)
	for i, g := range request.Groups {
		if len(placed[g.Name]) != int(g.Count+g.Standby) {
			return nil
		}
		for n, h := range placed[g.Name] {
			total[1+min(i, 1)] += neighbours(g, placed[g.Name][:n], h)
			for _, other := range placed[g.Name][:n] {
				if i == 0 && g.Spread == nil && other.Labels["zone"] == h.Labels["zone"] {
					if total[0]++; other.Labels["rack"] == h.Labels["rack"] {
						total[1]++
					}
				}
			}
			if g.Image != "" && h.Status.OS != nil && h.Status.OS.Image != g.Image {
				total[3]++
			}
			if h.Status.Power == api.PowerOff {
				total[4]++
			}
		}
	}
	return total
}

func bestByExhaustiveSearch(request Request, placed byGroup, rest []*api.Host) []int {
	if len(rest) == 0 {
		return score(request, placed)
	}
	best := bestByExhaustiveSearch(request, placed, rest[1:])
	for _, g := range request.Groups {
		if before := placed[g.Name]; mayJoin(request, g, before, rest[0]) {
			placed[g.Name] = append(before, rest[0])
			if s := bestByExhaustiveSearch(request, placed, rest[1:]); s != nil && (best == nil || slices.Compare(s, best) < 0) {
				best = s
			}
			placed[g.Name] = before
		}
	}
	return best
}

func TestAgreesWithExhaustiveSearch(t *testing.T) {
	outcomes := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		request := drawRequest(t)
		result := Place(request)
		outcomes[result.Feasible]++
		if again := Place(request); !reflect.DeepEqual(result, again) {
			t.Fatalf("two runs differ: %+v and %+v", result, again)
		}
		kept, fresh := splitAndCheckRoles(t, request, result)
		best := bestByExhaustiveSearch(request, kept, request.Hosts)
		if result.Feasible != (best != nil) {
			t.Fatalf("exhaustive search scores %v, but got %+v", best, result)
		}
		if !result.Feasible {
			if len(fresh) > 0 || accountedFor(result.Message) != len(request.Hosts) {
				t.Fatalf("a refusal must claim nothing and count %d hosts: %+v", len(request.Hosts), result)
			}
			return
		}
		for _, g := range request.Groups {
			for _, h := range fresh[g.Name] {
				if !mayJoin(request, g, kept[g.Name], h) {
					t.Fatalf("%s may not join %s: %+v", h.Name, g.Name, result)
				}
				kept[g.Name] = append(kept[g.Name], h)
			}
		}
		if got := score(request, kept); !slices.Equal(got, best) {
			t.Fatalf("scores %v where %v is possible: %+v", got, best, result)
		}
		request.Held = result.Assignments
		if again := Place(request); !reflect.DeepEqual(result, again) {
			t.Fatalf("a settled cluster moved from %+v to %+v", result, again)
		}
	})
	t.Logf("%d feasible, %d refused", outcomes[true], outcomes[false])
}

func splitAndCheckRoles(t *rapid.T, request Request, result Result) (kept, fresh byGroup) {
	kept, fresh = byGroup{}, byGroup{}
	held, active := map[string]int{}, map[string]int{}
	holder, seen := map[string]string{}, map[string]bool{}
	for _, a := range request.Held {
		holder[a.Host] = a.Group
		held[a.Group]++
	}
	for _, a := range result.Assignments {
		if seen[a.Host] {
			t.Fatalf("%s is placed twice", a.Host)
		}
		seen[a.Host] = true
		h := request.Hosts[slices.IndexFunc(request.Hosts, func(h *api.Host) bool { return h.Name == a.Host })]
		if holder[a.Host] == a.Group {
			kept[a.Group] = append(kept[a.Group], h)
		} else {
			fresh[a.Group] = append(fresh[a.Group], h)
		}
		if !a.Standby {
			active[a.Group]++
		}
	}
	for _, g := range request.Groups {
		if len(kept[g.Name]) != min(held[g.Name], int(g.Count+g.Standby)) || result.Feasible && active[g.Name] != int(g.Count) {
			t.Fatalf("group %s keeps the wrong number of hosts, or of active ones: %+v", g.Name, result)
		}
	}
	return kept, fresh
}

var countInRefusal = regexp.MustCompile(`(?:; |fit \(|, )(\d+) `)

func accountedFor(message string) (total int) {
	for _, match := range countInRefusal.FindAllStringSubmatch(message, -1) {
		n, _ := strconv.Atoi(match[1])
		total += n
	}
	return total
}
