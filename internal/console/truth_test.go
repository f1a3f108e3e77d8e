package console

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

const (
	attention = `[aria-label="Needs attention"]`
	allIsWell = "Nothing needs attention"
	// impatient is a Patience for the tests that wait for it to run out.
	impatient = 1500 * time.Millisecond
)

func newMember(name string) *api.Member {
	return &api.Member{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func calmSite() map[string][]runtime.Object {
	return map[string][]runtime.Object{
		"hosts": {newHost("h1", "r1", "c1", api.ControlPlaneGroup)}, "clusters": {newCluster("c1", 1)},
		"members": {newMember("m1"), newMember("m2"), newMember("m3")},
	}
}

func (b browser) isNotLive() {
	b.t.Helper()
	b.becomes(`[document.getElementById("live").textContent, document.querySelector(".calm") !== null]`, "Not live,false")
}

// forward passes bytes to an address, except while it is locked. It then keeps its connections open, as a hung SSH session does.
type forward struct {
	sync.RWMutex
	address string
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func newForward(t testing.TB, to string) *forward {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	f := &forward{address: listener.Addr().String()}
	pass := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			f.RLock()
			defer f.RUnlock()
			return to.Write(p)
		}), from)
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp4", to); err == nil {
				go pass(near, far)
				go pass(far, near)
			}
		}
	}()
	return f
}

func testStalledLink(b browser) {
	manager := newMockManager(b.t, calmSite())
	console, _ := serve(b.t, Config{Manager: manager.client(b.t), Patience: impatient})
	address, _ := url.Parse(console.URL())
	link := newForward(b.t, address.Host)
	address.Host = link.address
	b.resize(390, 800)
	b.visit(address.String() + "#host=h1")
	b.shows(".calm", allIsWell)

	link.Lock()
	resume := sync.OnceFunc(link.Unlock)
	defer resume()
	b.run("page", func(b browser) {
		b.isNotLive()
		b.shows("#trouble", "The console does not answer")
	})
	b.run("panel on a phone", func(b browser) {
		b.becomes(`document.elementFromPoint(195, 15).textContent.startsWith("Not live")`, "true")
	})
	b.screenshot("stale-phone")
	resume()
	b.shows(".calm", allIsWell)
}

func testManagerInTrouble(b browser) {
	manager := newMockManager(b.t, calmSite())
	b.see(Config{Manager: manager.client(b.t), Patience: impatient})

	// Without its store a manager fails each list, and leaves its watches open.
	manager.fault.Store(new(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	}))
	b.shows("#trouble", "The manager answers, but cannot say")
	b.isNotLive()
	manager.fault.Store(nil)
	b.shows(".calm", allIsWell)

	// One kind's watch ends, and nothing more is answered about that kind.
	manager.fault.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if path.Base(r.URL.Path) == "hosts" {
			<-r.Context().Done()
		}
		return r.Context().Err() != nil
	}))
	manager.changes["hosts"] <- expiry()
	b.shows("#trouble", "has not said lately")
	b.isNotLive()
}

func testSleepingTab(b browser) {
	b.open(calmSite())
	const setHidden = `(hidden) => {
		Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
		document.dispatchEvent(new Event("visibilitychange"));
		return document.getElementById("live").textContent;
	}`
	if got := b.value("[true, false].map(" + setHidden + ").at(-1)"); got != "Not live" {
		b.t.Errorf("a tab that has just come back says %q", got)
	}
	b.shows(".calm", allIsWell)

	// A machine that wakes has had no event and no timer. Only its clock has moved.
	woken := b.value(`new Promise((drawn) => requestAnimationFrame(() => setTimeout(() => {
		const {now} = Date;
		Date.now = () => now() + 600_000;
		dispatchEvent(new Event("hashchange"));
		requestAnimationFrame(() => drawn(document.getElementById("live").textContent));
	})))`)
	if woken != "Not live" {
		b.t.Errorf("a page that has just woken says %q", woken)
	}
}

func testUnreadKinds(b browser) {
	site := calmSite()
	site["hosts"] = nil
	b.open(site)
	b.shows(attention, "Unread", "hosts")
	b.lacks("main", "No hosts yet")

	manager, listed := newMockManager(b.t, calmSite()), make(chan struct{})
	manager.fault.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if path.Base(r.URL.Path) == "apps" {
			select {
			case <-listed:
			case <-r.Context().Done():
			}
		}
		return false
	}))
	console, _ := serve(b.t, Config{Manager: manager.client(b.t)})
	b.do(chromedp.Navigate(console.URL()))
	b.shows("#live", "Loading")
	b.becomes(`import("./site.js").then(({site}) => site.hosts.all().length + site.clusters.all().length)`, "2")
	b.lacks("body", allIsWell)
	close(listed)
	b.shows(".calm", allIsWell)
}

func testMistypedNamespace(b browser) {
	b.see(Config{Manager: newMockManager(b.t, nil).client(b.t), Namespace: "shpo"})
	b.shows(attention, `there is no namespace "shpo"`)
	b.lacks("main", allIsWell)
}

func testDeadStandby(b browser) {
	site, standby := calmSite(), newHost("h2", "r1", "c1", "general")
	standby.Status.Claim.Standby, site["clusters"][0].(*api.Cluster).Status.Groups[1].Standby = true, 1
	site["hosts"] = append(site["hosts"], standby)
	manager, _, _ := b.open(site)
	b.goTo("cluster=default/c1")
	b.shows(".groups", "1 standing by")
	manager.send("hosts", watch.Modified, silenced(standby.DeepCopy()))
	b.shows(".groups", "1 on standby but out of service")
	b.lacks(".groups", "standing by")
	b.goTo("/")
	b.shows(attention, "h2", "silent")
}

func testDeadManager(b browser) {
	// The embedded store knows of one that died before the console started.
	site := calmSite()
	site["members"] = site["members"][:2]
	manager := newMockManager(b.t, site)
	manager.store.Store(new(append(*manager.store.Load(), client.StoreMember{Name: "m3", Votes: true})))
	b.see(Config{Manager: manager.client(b.t)})
	b.shows(attention, "m3", "Down", "muster member remove m3")
	b.shows(`[aria-label="Managers"]`, "2 of 3")

	manager = newMockManager(b.t, calmSite())
	manager.store.Store(nil)
	b.see(Config{Manager: manager.client(b.t)})
	b.shows(".calm", "cannot tell about managers that stopped before")
	manager.send("members", watch.Deleted, newMember("m2"))
	b.shows(attention, "m2", "Down")
	manager.send("members", watch.Added, newMember("m2"))
	b.shows(".calm", allIsWell)
}

func testAppWithoutCluster(b browser) {
	site := calmSite()
	site["apps"] = []runtime.Object{&api.App{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}, Spec: api.AppSpec{Cluster: "c2"},
		Status: api.AppStatus{Conditions: []metav1.Condition{condition(api.AppReady, metav1.ConditionFalse, api.ReasonWaitingForCluster, "")}},
	}}
	manager, _, _ := b.open(site)
	b.shows(attention, "web", "c2, which does not exist")
	manager.send("clusters", watch.Added, newCluster("c2", 1))
	b.shows(".calm", allIsWell)
}
