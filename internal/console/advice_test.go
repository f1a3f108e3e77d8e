package console

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
)

func testCommands(b browser) {
	failing := newHost("h1", "r1", "web", "general")
	failing.Status.Progress = &api.HostProgress{Step: "starting", Problem: "it ends", Program: "etcd; reboot"}
	site := map[string][]runtime.Object{
		"hosts":    {failing},
		"clusters": {newCluster("web", 1, condition(api.ClusterReady, metav1.ConditionFalse, api.ReasonBlocked, "Run `muster resume web`. Or run `muster host forget h1`"))},
	}
	addCluster(site, "acme", "web", "h2", "general", condition(api.ClusterReady, metav1.ConditionFalse, api.ReasonPaused, "Run `muster resume web`"))
	b.open(site)
	b.run("namespace", func(b browser) { b.shows(attention+` [data-key="cluster acme/web"]`, "muster resume web -n acme") })
	b.run("quoting", func(b browser) { b.shows(attention, "muster host logs h1 'etcd; reboot'") })

	site["hosts"], site["clusters"] = site["hosts"][:1], site["clusters"][:1]
	b.see(Config{Manager: newMockManager(b.t, site).as(api.RoleTenant).client(b.t)})
	b.run("tenant", func(b browser) {
		b.shows(attention, "-n default. Or run muster host forget h1 (ask an administrator)", "muster host logs")
	})

	b.see(Config{Manager: newMockManager(b.t, site).as(api.RoleViewer).client(b.t)})
	b.shows(attention, "muster resume web -n default (ask the tenant or an administrator)", "it ends")
	b.lacks(attention, "muster host logs")
}

// testRealSite reads what a real manager advises.
func testRealSite(b browser) {
	s, ctx := managertest.NewSite(b.t), b.t.Context()
	machines := s.AddHosts(4)
	_, err := s.Hosts().Patch(ctx, "h4", types.MergePatchType, []byte(`{"spec": {"unschedulable": true}}`), metav1.PatchOptions{})
	s.Must(err)
	s.CreateCluster("web", 3, 0)
	s.AwaitReason("web", api.ReasonReady)
	_, err = s.Clusters("acme").Create(ctx, &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: api.ClusterSpec{ControlPlane: api.HostGroup{Count: 3}}}, metav1.CreateOptions{})
	s.Must(err)
	b.see(Config{Manager: s.Client, Patience: 2 * impatient})

	const theirs, ours = attention + ` [data-key="cluster acme/web"]`, attention + ` [data-key="cluster default/web"]`
	b.shows(theirs, "Unschedulable", "3 hosts.")
	b.lacks(theirs, "ncordon h4")

	var allocation *record.Allocation
	for held := range record.Allocations.All(s.Records()) {
		allocation = held
	}
	dead := slices.DeleteFunc(s.HostsOf("web"), func(host string) bool { return host == allocation.Steward })
	for _, host := range dead {
		machines[host].Kill()
	}
	b.shows(ours, "QuorumLost", "Bring back", "muster restore --cluster web -n default")
	b.becomes(fmt.Sprintf(`document.querySelector(%q).textContent.match(/Bring back[^.]*/)[0].match(/h\d/g).sort()`, ours), strings.Join(dead, ","))
	b.shows(`[aria-label="Backups"] [data-key="BackedUp"] time`, " ")
}
