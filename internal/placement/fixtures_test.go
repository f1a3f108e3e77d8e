package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

// host returns a free host from a line such as "h1 rack=r1 flavor=large". A word without = names a state.
func host(line string) *api.Host {
	words := strings.Fields(line)
	h := &api.Host{
		ObjectMeta: metav1.ObjectMeta{Name: words[0], Labels: map[string]string{}},
		Status: api.HostStatus{
			Phase: api.HostAvailable, Address: "192.0.2.1",
			Facts: api.HostFacts{Architecture: "amd64", CPU: resource.MustParse("8"), Memory: resource.MustParse("32Gi")},
		},
	}
	set := func(conditionType string, status metav1.ConditionStatus, reason string) {
		meta.SetStatusCondition(&h.Status.Conditions, metav1.Condition{Type: conditionType, Status: status, Reason: reason})
	}
	set(api.HostChecksPassed, metav1.ConditionTrue, "")
	set(api.HostConnected, metav1.ConditionTrue, "")
	for _, word := range words[1:] {
		switch key, value, isLabel := strings.Cut(word, "="); {
		case isLabel:
			h.Labels[key] = value
		case word == "cordoned":
			h.Spec.Unschedulable = true
		case word == "deleting":
			h.DeletionTimestamp = &metav1.Time{}
		case word == "addressless":
			h.Status.Address = ""
		case word == "failing":
			set(api.HostChecksPassed, metav1.ConditionFalse, "")
		case word == "lockedOut":
			set(api.HostBMCReady, metav1.ConditionFalse, api.ReasonBadCredentials)
		case word == "deadBMC":
			set(api.HostBMCReady, metav1.ConditionFalse, "Unreachable")
		case word == "silent":
			set(api.HostConnected, metav1.ConditionFalse, "")
		case word == "off":
			h.Spec.BMC, h.Status.Power = &api.BMC{}, api.PowerOff
			set(api.HostConnected, metav1.ConditionFalse, "")
			set(api.HostBMCReady, metav1.ConditionTrue, "")
		case strings.HasPrefix(word, "os:"):
			h.Spec.BMC, h.Status.OS = &api.BMC{}, &api.InstalledOS{Image: word[len("os:"):]}
		case word == "noBMC":
			h.Spec.BMC = nil
		case word == "arm64":
			h.Status.Facts.Architecture = word
		case strings.HasSuffix(word, "Gi"):
			h.Status.Facts.Memory = resource.MustParse(word)
		case strings.HasSuffix(word, "cpu"):
			h.Status.Facts.CPU = resource.MustParse(strings.TrimSuffix(word, "cpu"))
		default:
			h.Status.Phase = api.HostPhase(word)
		}
	}
	return h
}

func hosts(lines ...string) (all []*api.Host) {
	for _, line := range lines {
		all = append(all, host(line))
	}
	return all
}

type option func(*api.HostGroup)

func newSpec(name string, count, standby int, options ...option) api.WorkerGroup {
	g := api.WorkerGroup{Name: name, HostGroup: api.HostGroup{Count: int32(count), Standby: int32(standby)}}
	for _, apply := range options {
		apply(&g.HostGroup)
	}
	return g
}

func spread(key string, most int) option {
	return func(g *api.HostGroup) { g.Spread = &api.Spread{Key: key, Max: int32(most)} }
}

func running(image string) option { return func(g *api.HostGroup) { g.Image = image } }

func selecting(selector string) option {
	parsed, err := metav1.ParseToLabelSelector(selector)
	if err != nil {
		panic(err)
	}
	return func(g *api.HostGroup) { g.Selector = parsed }
}

func atLeast(cpu, memory string) option {
	return func(g *api.HostGroup) {
		g.Minimum = api.Minimum{CPU: resource.MustParse(cpu), Memory: resource.MustParse(memory)}
	}
}

// assignments reads "a:h1 a:h2? b:h3", in which ? marks a standby.
func assignments(text string) (all []Assignment) {
	for word := range strings.FieldsSeq(text) {
		word, standby := strings.CutSuffix(word, "?")
		group, name, _ := strings.Cut(word, ":")
		all = append(all, Assignment{Host: name, Group: group, Standby: standby})
	}
	return all
}

func expect(t *testing.T, result Result, feasible bool, want string) {
	t.Helper()
	if result.Feasible != feasible || !slices.Equal(result.Assignments, assignments(want)) {
		t.Errorf("got %+v\nwant %s, feasible %v", result, want, feasible)
	}
}

// fleet has racks of 40 hosts, a tenth of them large and a hundredth with a GPU.
func fleet(size int) []*api.Host {
	all := make([]*api.Host, size)
	for i := range all {
		line := fmt.Sprintf("h%05d rack=r%d zone=z%d flavor=small", i, i/40, i%3)
		if i%10 == 0 {
			line += " flavor=large 256Gi"
		}
		if i%100 == 0 {
			line += " gpu=yes"
		}
		all[i] = host(line)
	}
	return all
}
