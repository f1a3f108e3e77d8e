package progress

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

var applied = Target{Namespace: "default", Name: "shop", UID: "uid", Generation: 2}

// shop returns the cluster with the reasons of Ready and RolledOut, as judged for a generation.
func shop(generation int64, ready, rolledOut string) *api.Cluster {
	cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: applied.Name, UID: applied.UID}}
	for conditionType, reason := range map[string]string{api.ClusterReady: ready, api.ClusterRolledOut: rolledOut} {
		status := metav1.ConditionFalse
		if reason == api.ReasonReady {
			status = metav1.ConditionTrue
		}
		cluster.Status.Conditions = append(cluster.Status.Conditions,
			metav1.Condition{Type: conditionType, Status: status, Reason: reason, ObservedGeneration: generation})
	}
	return cluster
}

func hostAt(name string, progress api.HostProgress) *api.Host {
	return &api.Host{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{api.LabelCluster: applied.Name, api.LabelGroup: "general"}},
		Status:     api.HostStatus{Progress: &progress},
	}
}

func TestOnlyTheAppliedGenerationCounts(t *testing.T) {
	recreated := shop(2, "Ready", "Ready")
	recreated.UID = "another"
	for name, c := range map[string]struct {
		cluster                *api.Cluster
		pending, unschedulable bool
	}{
		"done":                 {cluster: shop(2, "Ready", "Ready")},
		"done with a later":    {cluster: shop(3, "Ready", "Ready")},
		"done with an earlier": {cluster: shop(1, "Ready", "Ready"), pending: true},
		"unfit earlier":        {cluster: shop(1, "Unschedulable", "Unschedulable"), pending: true},
		"growing":              {cluster: shop(2, "Ready", "Progressing"), pending: true},
		"rolled out but down":  {cluster: shop(2, "HostSilent", "Ready"), pending: true},
		"waiting for wipes":    {cluster: shop(2, "WaitingForHosts", "WaitingForHosts"), pending: true},
		"growth does not fit":  {cluster: shop(2, "Ready", "Unschedulable"), pending: true, unschedulable: true},
		"another of its name":  {cluster: recreated, pending: true},
	} {
		r := rollout{Target: applied, loaded: true, cluster: c.cluster}
		if r.isPending() != c.pending || r.isUnschedulable() != c.unschedulable {
			t.Errorf("%s: pending %t, unschedulable %t", name, r.isPending(), r.isUnschedulable())
		}
	}
}

func TestATimeoutShowsTheFailingProgramsLogWithoutItsEscapes(t *testing.T) {
	host := hostAt("h1", api.HostProgress{Step: "starting\x1b[2J etcd", Problem: "exits\nwith 1", Program: "etcd"})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch answer := json.NewEncoder(w); {
		case r.URL.Query().Has("watch"):
			<-r.Context().Done()
		case strings.HasSuffix(r.URL.Path, "/clusters"):
			_ = answer.Encode(api.ClusterList{Items: []api.Cluster{*shop(2, "HostFailing", "HostFailing")}})
		case strings.HasSuffix(r.URL.Path, "/hosts"):
			_ = answer.Encode(api.HostList{Items: []api.Host{*host}})
		case strings.HasSuffix(r.URL.Path, "/hosts/h1/logs/etcd"):
			_ = answer.Encode("\x1b]0;title\a\u009b\u202edisk full\r\n")
		}
	}))
	defer server.Close()
	manager, err := client.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	var shown strings.Builder
	said := fmt.Sprint(Wait(t.Context(), manager, []Target{applied}, 2*time.Second, &shown))
	for _, want := range []string{"timed out", "HostFailing", "etcd: exits with 1", "last lines of etcd", "disk full\n"} {
		if !strings.Contains(said, want) {
			t.Errorf("want %q in %q", want, said)
		}
	}
	if all := said + shown.String(); strings.ContainsAny(all, "\x1b\a\r\u009b\u202e") || strings.Count(shown.String(), "host h1:") != 1 {
		t.Errorf("want each step once and no control characters: %q", all)
	}
}

func TestAFrameFitsItsRowsAndKeepsTheFailingHost(t *testing.T) {
	r := rollout{Target: applied, loaded: true, cluster: shop(2, "HostFailing", "HostFailing")}
	for i := range 50 {
		r.hosts = append(r.hosts, hostAt(fmt.Sprint("h", i), api.HostProgress{Step: "running", Done: true}))
	}
	r.hosts[40].Status.Progress.Problem = "broken"
	for rows := 1; rows < 110; rows++ {
		lines := frame(view{rollouts: []rollout{r, r}}, rows)
		if len(lines) > rows || rows >= 6 && strings.Count(strings.Join(lines, "\n"), "broken") != 2 {
			t.Fatalf("in %d rows:\n%s", rows, strings.Join(lines, "\n"))
		}
	}
}

func TestAnAppIsAwaitedForTheAppliedGeneration(t *testing.T) {
	target := Target{Namespace: "default", Name: "web", UID: "uid", Generation: 2, IsApp: true}
	for _, c := range []struct {
		generation     int64
		reason         string
		pending, stuck bool
	}{
		{2, api.ReasonReady, false, false},
		{1, api.ReasonReady, true, false},
		{1, api.ReasonCrashLoop, true, false},
		{2, api.ReasonWaitingForCluster, true, false},
		{2, api.ReasonUnschedulable, true, true},
	} {
		app := &api.App{ObjectMeta: metav1.ObjectMeta{UID: target.UID}, Status: api.AppStatus{Conditions: shop(c.generation, c.reason, "").Status.Conditions}}
		if r := (rollout{Target: target, loaded: true, app: app}); r.isPending() != c.pending || r.isStuck() != c.stuck || r.isUnschedulable() {
			t.Errorf("%+v: pending %t, stuck %t", c, r.isPending(), r.isStuck())
		} else if beside := (view{rollouts: []rollout{r, {loaded: true, cluster: shop(0, api.ReasonProgressing, "")}}}); len(beside.stuck()) > 0 {
			t.Errorf("%+v: stuck while its cluster's nodes are still coming", c)
		}
	}
}
