package console

import (
	"fmt"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/api"
)

// addCluster adds a cluster with one host.
func addCluster(site map[string][]runtime.Object, namespace, name, host, group string, conditions ...metav1.Condition) {
	cluster, held := newCluster(name, 1, conditions...), newHost(host, "r1", name, group)
	cluster.Namespace, held.Labels[api.LabelNamespace], held.Status.Claim.Cluster = namespace, namespace, namespace+"/"+name
	cluster.UID, cluster.Spec.Workers[0].Name = types.UID(held.Status.Claim.Cluster), group
	site["clusters"], site["hosts"] = append(site["clusters"], cluster), append(site["hosts"], held)
}

// showsWhole waits until there are such elements, and none is cut off or off the screen.
func (b browser) showsWhole(selector string) {
	b.t.Helper()
	b.becomes(fmt.Sprintf(`((all) => all.length > 0 && all.every((e) => {
		const box = e.getBoundingClientRect();
		return box.width > 0 && box.right <= innerWidth && e.scrollWidth <= e.clientWidth + 1 && e.scrollHeight <= e.clientHeight + 1;
	}))([...document.querySelectorAll(%q)])`, selector), "true")
}

func testLongNames(b browser) {
	namespace, group := "payments-and-settlement-platform-production-europe", "memory-optimised-workers-for-the-nightly-jobs"
	site := map[string][]runtime.Object{}
	addCluster(site, namespace, "alpha", "h1", group, condition(api.ClusterReady, metav1.ConditionFalse, api.ReasonBlocked,
		strings.Repeat("one host after another does not fit, ", 12)+"so run `muster host replace h1`"))
	addCluster(site, namespace, "beta", "h2", group)
	addCluster(site, namespace, "gamma", "h3", group)
	b.resize(390, 1300)
	b.open(site)
	for name, selector := range map[string]string{"clusters": `[aria-label="Clusters"] .named span`, "cause": attention + " p"} {
		b.run(name, func(b browser) { b.showsWhole(selector) })
	}
	b.becomes("document.documentElement.scrollWidth <= innerWidth", "true")
	b.screenshot("long-names")
	b.goTo("host=h1")
	b.run("panel", func(b browser) { b.showsWhole("dialog .named span") })
	b.screenshot("long-names-host")
}

func testColours(b browser) {
	site := map[string][]runtime.Object{"clusters": {newCluster("c1", 1), newCluster("c2", 1), newCluster("c3", 1), newCluster("c4", 1)}}
	manager, _, _ := b.open(site)
	const row, colours = `[aria-label="Clusters"] li`, `[...document.querySelectorAll('[aria-label="Clusters"] .mark')].map((mark) => getComputedStyle(mark).backgroundColor)`
	for _, kind := range []watch.EventType{watch.Added, watch.Deleted} {
		for i := range 4 {
			manager.send("clusters", kind, newCluster(fmt.Sprint("gone", i), 1))
		}
		b.shows(`[aria-label="Clusters"] .heading`, map[watch.EventType]string{watch.Added: "8", watch.Deleted: "4"}[kind])
	}
	manager.send("clusters", watch.Added, newCluster("c0", 1))
	b.counts(row, 5)
	if got := b.value("new Set(" + colours + ").size"); got != "5" {
		b.t.Errorf("five clusters have %s colours", got)
	}
	before := b.value(colours)
	b.do(chromedp.Reload())
	b.becomes(colours, before)
}

func testSameNames(b browser) {
	site := map[string][]runtime.Object{}
	addCluster(site, "acme", "web", "h1", "general")
	addCluster(site, "default", "web", "h2", "general")
	b.open(site)
	b.goTo("by=" + api.LabelCluster)
	b.becomes(`[...document.querySelectorAll(".plate a")].map((plate) => plate.textContent)`, "acme/web,web")
	b.shows(`[data-host="h1"]`, "web · acme")
	b.click(".plate a")
	b.counts("[data-host]", 1)
}

func testBackAndReload(b browser) {
	b.resize(1440, 500)
	b.open(newSiteOf(6, 12, 12))
	const unfolded, theme = `[aria-label="Clusters"] li`, "document.documentElement.dataset.theme"
	b.click(`[data-fold="clusters"]`)
	b.counts(unfolded, 12)
	b.value("scrollTo(0, 300)")
	b.click(`[aria-label="Clusters"] a`)
	b.shows("h1", "c1")
	b.click("#theme")
	b.becomes(theme, "dark")
	for _, step := range []struct {
		name string
		take func()
	}{{"back", func() { b.value("history.back()") }}, {"reload", func() { b.do(chromedp.Reload()) }}} {
		step.take()
		b.shows("h1", "Site")
		b.run(step.name+" keeps the lists", func(b browser) { b.counts(unfolded, 12) })
		b.run(step.name+" keeps the scroll", func(b browser) { b.becomes("scrollY", "300") })
		b.run(step.name+" keeps the theme", func(b browser) { b.becomes(theme, "dark") })
	}
}

func testExactName(b browser) {
	b.open(map[string][]runtime.Object{"hosts": {newHost("h31", "r1", "", ""), newHost("h3", "r2", "", "")}})
	b.press("/", "h3", kb.Enter)
	b.focusIsOn("h3")
}

func testFocus(b browser) {
	manager, _, _ := b.open(map[string][]runtime.Object{"hosts": {silenced(newHost("h1", "r1", "", "")), silenced(newHost("h2", "r1", "", ""))}})
	b.press("/", "is:silent", kb.Enter)
	b.focusIsOn("h1")
	manager.send("hosts", watch.Modified, newHost("h1", "r1", "", ""))
	b.focusIsOn("h2")
	manager.send("hosts", watch.Modified, newHost("h2", "r1", "", ""))
	b.becomes("document.activeElement.id", "filter")
}
