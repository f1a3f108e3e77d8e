package console

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/api"
)

func (b browser) open(site map[string][]runtime.Object) (manager *mockManager, address string, stop func()) {
	manager = newMockManager(b.t, site)
	console, stop := serve(b.t, Config{Manager: manager.client(b.t), Title: "10.0.0.2:7443"})
	b.visit(console.OneTimeURL())
	return manager, console.URL(), stop
}

// see returns once the page of a new console is live.
func (b browser) see(config Config) {
	b.t.Helper()
	console, _ := serve(b.t, config)
	b.visit(console.URL())
}

func TestPage(t *testing.T) {
	tab := newBrowser(t)
	for name, test := range map[string]func(browser){
		"keyboard": testKeyboard, "live": testLive, "markup": testMarkup, "themes": testThemes, "large": testLargeSite, "tenant": testTenant,
		"stalled link": testStalledLink, "manager in trouble": testManagerInTrouble, "sleeping tab": testSleepingTab, "unread kinds": testUnreadKinds,
		"mistyped namespace": testMistypedNamespace, "dead standby": testDeadStandby, "dead manager": testDeadManager, "app without cluster": testAppWithoutCluster,
		"commands": testCommands, "real site": testRealSite,
		"long names": testLongNames, "colours": testColours, "same names": testSameNames,
		"back and reload": testBackAndReload, "exact name": testExactName, "focus": testFocus,
		"every part": testEveryPart, "old backup": testOldBackup,
	} {
		tab.run(name, test)
	}
}

func testKeyboard(b browser) {
	b.open(newSiteOf(6, 12, 5))
	b.counts(".rack", 6)
	b.shows(`[aria-label="Needs attention"] li`, "HostSilent", "c1", "muster host power status h2")
	b.shows(`[aria-label="Pools"]`, "60 of 64 IPv4", "3 of 2e19 IPv6")
	b.shows(`[aria-label="Managers"]`, "m1", "leader")

	b.press("/", kb.Enter)
	b.focusIsOn("h1")
	b.press(kb.ArrowDown, kb.ArrowRight)
	b.focusIsOn("h14")
	b.counts(`[data-host][tabindex="0"]`, 1)
	b.press(kb.End)
	b.focusIsOn("h72")
	b.press(kb.Home, kb.ArrowDown, kb.Enter)
	b.shows("dialog[open]", "h2", "the agent does not answer", "64 CPUs, 256 GiB", "rack=r1")
	b.screenshot("host")
	b.press(kb.Escape)
	b.counts("dialog[open]", 0)
	b.focusIsOn("h2")

	b.press("/", "rack=r1 is:silent")
	b.counts("[data-host]", 1)
	b.counts(`[aria-label="Clusters"] li`, 1)
	b.press(kb.Enter, kb.Tab, kb.Enter)
	b.shows("h1", "c1")
	b.shows("main > section", "HostSilent", "the agent of h2 does not answer")
	b.shows(`[aria-label="Nodes"] tbody`, "h2", "silent")
	b.shows(`[aria-label="Conditions"]`, "Novel", "Late")
	b.shows(`[aria-label="Endpoints"]`, "https://10.0.0.200:6443")
	b.shows(`[aria-label="Apps"]`, "web", "10.0.0.200:8080/TCP")
	b.shows(`[aria-label="Events"]`, "took 12 hosts")
	b.screenshot("cluster")
	b.press(kb.Escape)
	b.counts("[data-host]", 72)
}

func testLive(b browser) {
	manager, _, stop := b.open(newSiteOf(2, 4, 1))
	b.press("/", kb.Enter, kb.ArrowDown)
	b.shows(`[data-host="h2"]`, "silent")
	manager.send("hosts", watch.Added, newHost("h0", "r1", "", ""))
	manager.send("hosts", watch.Deleted, newHost("h1", "r1", "", ""))
	manager.send("hosts", watch.Modified, newHost("h2", "r1", "c1", "general"))
	b.becomes(`document.querySelector('[data-host="h2"]').ariaLabel`, "h2, active, c1 general")
	b.counts(`[data-host="h0"]`, 1)
	b.counts(`[data-host="h1"]`, 0)
	b.focusIsOn("h2")

	// The list that follows an expired watch is the first site again.
	manager.changes["hosts"] <- expiry()
	b.counts(`[data-host="h0"]`, 0)
	b.counts(`[data-host="h1"]`, 1)

	manager.stop()
	b.shows("#trouble", "The manager does not answer", "the last that was seen")
	b.shows("#live", "Not live")
	b.counts("[data-host]", 8)
	b.screenshot("stale")
	stop()
	b.shows("#trouble", "has stopped")
}

func testTenant(b browser) {
	manager := newMockManager(b.t, nil).as(api.RoleTenant)
	b.see(Config{Manager: manager.client(b.t)})
	b.shows("main", "Nothing needs attention in default", "Your clusters hold no hosts", "No clusters yet")
	b.counts(`[aria-label="Pools"], [aria-label="Managers"], #trouble:not([hidden])`, 0)
	for i := range 9 {
		manager.send("hosts", watch.Added, newHost(fmt.Sprintf("ams1-compute-%04d", i), fmt.Sprintf("r%d", i%3), "shop", api.ControlPlaneGroup))
	}
	manager.send("clusters", watch.Added, newCluster("shop", 6))
	b.counts(".slot", 9)
	b.shows(`[aria-label="Clusters"]`, "shop", "9 of 9 ready")
	b.screenshot("tenant")
}

func testMarkup(b browser) {
	const markup = `"'><img src=x onerror="document.title='run'"><script>1</script>&amp;#&host=x`
	site := newSiteOf(1, 2, 1)
	host := newHost(markup, markup, markup, markup)
	host.Labels[markup], host.Labels["__proto__"], host.Status.Facts.OS = markup, markup, markup
	host.Status.Progress = &api.HostProgress{Step: markup, Problem: "`" + markup + "`", Program: markup}
	site["hosts"] = append(site["hosts"], host)
	site["clusters"] = append(site["clusters"], newCluster(markup, 1, condition(api.ClusterReady, metav1.ConditionFalse, markup, markup)))
	app, event := site["apps"][0].(*api.App), site["events"][0].(*corev1.Event)
	app.Name, app.Spec.Cluster, event.Message, event.InvolvedObject.UID = markup, markup, markup, markup
	site["pools"][0].(*api.Pool).Name, site["members"][0].(*api.Member).Name = markup, markup
	host.Spec.Tenant, host.Status.BGP, host.Status.Facts.Disks = markup, []api.BGPSession{{Peer: markup, Cause: markup}}, []api.Disk{{Name: markup}}
	site["clusters"][1].(*api.Cluster).Status.ServiceAddresses = []api.ServiceAddress{{Address: markup, Service: markup}}
	site["clustertemplates"] = []runtime.Object{&api.ClusterTemplate{ObjectMeta: metav1.ObjectMeta{Name: markup}}}
	site["tenants"] = []runtime.Object{&api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: markup}}}
	_, address, _ := b.open(site)

	showsText := func(selectors ...string) {
		for _, selector := range selectors {
			b.shows(selector, markup)
		}
		b.counts("body img, body script", 1)
		b.becomes("document.documentElement.scrollWidth <= innerWidth", "true")
	}
	showsText(`[aria-label="Needs attention"]`, "#racks", "#by", `[aria-label="Clusters"]`, `[aria-label="Pools"]`, `[aria-label="Managers"]`)
	showsText(`[aria-label="Rollouts"]`, `[aria-label="Tenants"]`, `[aria-label="Backups"]`, `[aria-label="Data and reservations"]`,
		`[aria-label="Service addresses"]`, `[aria-label="BGP sessions"]`)
	b.screenshot("markup")
	b.value(`document.querySelector(".slot.is-failing").click()`)
	showsText("dialog h1", "dialog .verdict code", `dialog [aria-label="Machine"]`, `dialog [aria-label="Hardware"]`, `dialog [aria-label="Labels"]`)
	b.value(`document.querySelector("dialog .named").click()`)
	showsText("main h1", "main .verdict", `[aria-label="Nodes"]`, `[aria-label="Apps"]`, `[aria-label="Events"]`, `main [aria-label="Conditions"]`)
	b.value(fmt.Sprintf("location.assign(%q)", address+"#cluster="+url.QueryEscape("gone"+markup)))
	showsText("main > .nothing")
	// Even a slip in the page's own code could not turn text into markup.
	b.becomes(`(() => { try { document.body.innerHTML = "<b>" } catch (error) { return error.name } })()`, "TypeError")
}

func testThemes(b browser) {
	b.open(withEveryPart(newSiteOf(6, 20, 5)))
	const background = "getComputedStyle(document.body).backgroundColor"
	light := b.value(background)
	b.screenshot("light")
	b.value(`document.getElementById("theme").click()`)
	b.await(background, "another colour", func(got string) bool { return got != light })
	b.screenshot("dark")

	// With the colours taken out, no two states may look the same.
	b.counts(".legend .mark", 17)
	b.becomes(`new Set([...document.querySelectorAll(".legend .mark")].map((mark) => {
		const style = getComputedStyle(mark);
		return [style.backgroundImage, style.boxShadow, style.borderStyle].join().replace(/rgba?\(.*?\)|%23\w+/g, "");
	})).size`, "17")

	b.do(chromedp.EmulateViewport(390, 900))
	defer b.do(chromedp.EmulateViewport(1440, 900))
	b.becomes("document.documentElement.scrollWidth <= innerWidth", "true")
	b.screenshot("narrow")
}

func testLargeSite(b browser) {
	manager, _, _ := b.open(newSiteOf(250, 40, 120))
	b.counts("[data-host]", 10_000)
	b.screenshot("large")

	b.value(`(window.touched = new Set(), new MutationObserver((records) => records.forEach(({target}) => {
		touched.add((target.closest ? target : target.parentElement).closest(".rack")?.dataset.key);
	})).observe(document.getElementById("racks"), {subtree: true, childList: true, attributes: true, characterData: true}))`)
	manager.send("hosts", watch.Modified, silenced(newHost("h4001", "r101", "c1", "general")))
	b.becomes(`document.querySelector('[data-host="h4001"]').ariaLabel`, "h4001, silent, c1 general")
	b.becomes("[...touched]", "r101")

	b.press("/", kb.Enter, kb.End)
	b.focusIsOn("h10000")
	b.press("/", "r10")
	b.counts(".tiles .rack", 11)
	b.screenshot("tiles")
	b.press(kb.Enter, "/", "rack=r101")
	b.counts(".slot", 40)
	b.screenshot("rack")
}
