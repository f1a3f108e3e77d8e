package placement

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

func TestRefusals(t *testing.T) {
	badSelector := func(g *api.HostGroup) {
		g.Selector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}}
	}
	for _, c := range []struct {
		groups groups
		hosts  []*api.Host
		want   string
	}{
		{
			groups{newSpec("control-plane", 3, 0, atLeast("1", "8Gi"))},
			hosts("h1", "h2", "h3 Claimed", "h4 Claimed", "h5 4Gi", "h6 4Gi cordoned", "h7 cordoned"),
			"needs 3 control-plane hosts; 2 of 7 fit (2 claimed, 1 short of memory, 2 cordoned: h6 h7). Uncordon h7 or add a host.",
		},
		{
			groups{newSpec("a", 1, 0), newSpec("b", 1, 0)},
			hosts("h1 addressless lockedOut failing", "h2 lockedOut", "h3 failing"),
			"needs 1 a host; 0 of 3 fit (1 without an address: h1, 1 failing a check: h3, 1 with unusable BMC credentials: h2). " +
				"Group b is short of 1 host too. Set spec.address on h1, fix what `muster host check h3` reports, correct the BMC credentials of h2 or add a host.",
		},
		{
			groups{newSpec("a", 1, 1, spread("rack", 1))},
			hosts("h1 rack=1", "h2 rack=1", "h3"),
			"needs 2 a hosts (1 on standby); 1 of 3 fit (1 over the spread limit, 1 without the label rack: h3). Give h3 the label rack, raise spread.max or add a host in another rack.",
		},
		{
			groups{newSpec("a", 1, 0), newSpec("b", 3, 0)},
			hosts("h1", "h2", "h3 arm64", "h4 deleting"),
			"needs 3 b hosts; 1 of 4 fit (1 needed by another group, 1 of an architecture that the release lacks, 1 being deleted: h4). Add 2 hosts.",
		},
		{groups{newSpec("a", 1, 0)}, hosts("h1 Wiping"), "needs 1 a host; 0 of 1 fit (1 being wiped: h1). Wait: it will fit once the wipes and installs under way have finished."},
		{groups{newSpec("a", 1, 0)}, nil, "needs 1 a host; 0 of 0 fit. Add a host."},
		{groups{newSpec("a", 1<<31-1, 1)}, nil, "asks for 2147483648 hosts, and a cluster holds at most 1000. Lower its counts."},
		{groups{newSpec("a", -1, 0)}, nil, `has a negative count in group "a". Use 0 or more.`},
		{groups{newSpec("a", 1, 0), newSpec("a", 1, 0)}, nil, `has two groups named "a". Rename one.`},
		{groups{newSpec("a", 1, 0, badSelector)}, nil, `has a bad selector in group "a": "Near" is not a valid label selector operator. Correct it.`},
	} {
		result := Place(Request{Cluster: "default/shop", Groups: c.groups, Hosts: c.hosts, Architectures: []string{"amd64"}})
		if want := `cluster "shop" ` + c.want; result.Feasible || result.Message != want {
			t.Errorf("got  %s\nwant %s", result.Message, want)
		}
	}
}

func TestRejectionsGiveParticulars(t *testing.T) {
	result := Place(Request{
		Groups:  groups{newSpec("a", 1, 0, selecting("!old"), atLeast("2", "8Gi"))},
		Hosts:   hosts("h1", "h2", "h3 old=1", "h4 4Gi", "h5 1cpu", "h6 silent"),
		Explain: true,
	})
	want := []api.Rejection{
		{Host: "h3", Group: "a", Reason: "outside the selector: !old"},
		{Host: "h4", Group: "a", Reason: "short of memory: has 4Gi, needs 8Gi"},
		{Host: "h5", Group: "a", Reason: "short of CPU: has 1, needs 2"},
		{Host: "h6", Group: "a", Reason: "not connected"},
	}
	if !result.Feasible || !slices.Equal(result.Rejected, want) {
		t.Errorf("%+v", result)
	}
}

func TestRefusalIsBoundedWhileRejectionsNameAll(t *testing.T) {
	site := fleet(5000)
	for _, h := range site {
		h.Status.Address = ""
	}
	result := Place(Request{Groups: groups{newSpec("a", 1, 0)}, Hosts: site, Explain: true})
	if len(result.Message) > 1000 || !strings.Contains(result.Message, "5000 without an address: h00000") || len(result.Rejected) != 5000 {
		t.Errorf("%d rejections and %s", len(result.Rejected), result.Message)
	}
}
