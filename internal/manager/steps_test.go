package manager_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/manager/display"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// stepper plays the agent of a claimed host on a stream, at first to the first manager, and says whatever the test wants.
type stepper struct {
	site    *managertest.Site
	host    string
	machine *managertest.Machine
	report  protocol.Report
	conn    *websocket.Conn
}

// newStepper takes the place of the agent of h2, the worker of the cluster shop.
func newStepper(s *managertest.Site) *stepper {
	machine := s.AddHosts(2)["h2"]
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	status := s.AwaitPhase("h2", api.HostClaimed).Status
	machine.StopAgent()
	a := &stepper{site: s, host: "h2", machine: machine, report: protocol.Report{
		Facts: status.Facts, Addresses: []netip.Prefix{netip.MustParsePrefix(status.Addresses[0])}, Claim: status.Claim.UID,
	}}
	a.dial(s.First)
	return a
}

func (a *stepper) dial(to *managertest.Manager) {
	s := a.site
	conn, response, err := (&websocket.Dialer{TLSClientConfig: credentialsOf(s, a.machine)}).Dial("wss://"+to.Address+protocol.StreamPath, nil)
	s.Must(err)
	s.Must(response.Body.Close())
	s.T.Cleanup(func() { _ = conn.Close() })
	s.Must(conn.WriteJSON(protocol.Up{Hello: &protocol.Hello{Clock: time.Now(), Version: a.report.Facts.AgentVersion, Renews: true}}))
	go func() {
		for conn.WriteControl(websocket.PingMessage, nil, time.Time{}) == nil {
			time.Sleep(20 * time.Millisecond)
		}
	}()
	go func() {
		for _, _, err := conn.ReadMessage(); err == nil; {
			_, _, err = conn.ReadMessage()
		}
	}()
	a.conn = conn
}

func (a *stepper) say(progress api.HostProgress) {
	a.report.Progress = &progress
	a.site.Must(a.conn.WriteJSON(protocol.Up{Report: &a.report}))
}

func (a *stepper) awaitStep(through *client.Client, step string) (host *api.Host) {
	a.site.T.Helper()
	a.site.Eventually("the step is "+step, func() (err error) {
		if host, err = through.Hosts().Get(a.site.T.Context(), a.host, metav1.GetOptions{}); err == nil && stepOf(host) != step {
			err = fmt.Errorf("it is %q", stepOf(host))
		}
		return err
	})
	return host
}

func stepOf(host *api.Host) string {
	if host.Status.Progress == nil {
		return ""
	}
	return host.Status.Progress.Step
}

func watchHosts(s *managertest.Site, through *client.Client, from string) watch.Interface {
	events, err := through.Hosts().Watch(s.T.Context(), metav1.ListOptions{ResourceVersion: from, TimeoutSeconds: new(int64(90))})
	s.Must(err)
	s.T.Cleanup(events.Stop)
	return events
}

// nextAt returns the next Host of a watch that is at a step. The resourceVersions on the way must not fall below least.
func nextAt(t *testing.T, events watch.Interface, step, least string) *api.Host {
	t.Helper()
	number := func(version string) int { n, _ := strconv.Atoi(version); return n }
	for event := range events.ResultChan() {
		host, ok := event.Object.(*api.Host)
		if !ok || number(host.ResourceVersion) < number(least) {
			t.Fatalf("after resourceVersion %s the watch gave %+v", least, event.Object)
		}
		if least = host.ResourceVersion; stepOf(host) == step {
			return host
		}
	}
	t.Fatalf("the watch ended before the step %q", step)
	return nil
}

func TestStepsAreSeenThroughAnyManagerAndNeverStored(t *testing.T) {
	t.Parallel()
	s, ctx := managertest.NewSite(t), t.Context()
	onboard(s, "default")
	agent := newStepper(s)
	other := s.AddManager("m2")
	owner := visitWithToken(s, other, tokenFor(s, api.RoleTenant, "default").Token)
	stranger := visitWithToken(s, other, tokenFor(s, api.RoleTenant, "bank").Token)
	stored := func() *api.Host { return record.Hosts.Get(s.Records(), "h2") }
	label := func(host *api.Host, value string) error {
		host = host.DeepCopy()
		metav1.SetMetaDataLabel(&host.ObjectMeta, "note", value)
		_, err := other.Hosts().Update(ctx, host, metav1.UpdateOptions{})
		return err
	}

	agent.say(api.HostProgress{Step: "step 0", Plan: "next"})
	agent.awaitStep(other.Client, "step 0")
	// A later commit, so that the Host's own resourceVersion is not the store's.
	onboard(s, "later")
	list, err := owner.Hosts().List(ctx, metav1.ListOptions{})
	s.Must(err)
	if got := stepOf(&list.Items[1]); got != "step 0" {
		t.Errorf("the list has the step %q", got)
	}
	before, events, strangers := stored(), watchHosts(s, owner.Client, list.ResourceVersion), watchHosts(s, stranger.Client, list.ResourceVersion)
	var shown *api.Host
	for n := 1; n <= 5; n++ {
		step := fmt.Sprint("step ", n)
		agent.say(api.HostProgress{Step: step, Plan: "next"})
		shown = nextAt(t, events, step, list.ResourceVersion)
		agent.awaitStep(s.Client, step)
	}
	if after := stored(); after.ResourceVersion != before.ResourceVersion || stepOf(after) != display.Working {
		t.Errorf("the steps moved the Host from revision %s to %s, with %+v", before.ResourceVersion, after.ResourceVersion, after.Status.Progress)
	}
	clusters, err := json.Marshal(record.Clusters.Get(s.Records(), "default/shop"))
	s.Must(err)
	wantNone(t, string(clusters), "step ")

	t.Log("a watch that resumes learns of the step that it missed")
	events.Stop()
	agent.say(api.HostProgress{Step: "missed", Plan: "next"})
	agent.awaitStep(other.Client, "missed")
	events = watchHosts(s, other.Client, shown.ResourceVersion)
	shown = nextAt(t, events, "missed", shown.ResourceVersion)

	t.Log("an update of what the watch showed goes through once, and stores no step")
	s.Must(label(shown, "first"))
	if err := label(shown, "second"); !apierrors.IsConflict(err) {
		t.Errorf("an update of a Host that has changed since gave %v", err)
	}
	if host := stored(); host.Labels["note"] != "first" || stepOf(host) != display.Working {
		t.Errorf("the store has %v and %+v", host.Labels, host.Status.Progress)
	}

	t.Log("a step of another claim is not shown")
	claim := agent.report.Claim
	agent.report.Claim = "an earlier claim"
	agent.say(api.HostProgress{Step: "stale", Plan: "next"})
	nextAt(t, events, display.Working, shown.ResourceVersion)
	agent.report.Claim = claim

	t.Log("a problem is stored with its step")
	agent.say(api.HostProgress{Step: "starting the kubelet", Plan: "next", Problem: "it keeps ending"})
	agent.awaitStep(other.Client, "starting the kubelet")
	if progress := stored().Status.Progress; progress.Step != "starting the kubelet" || progress.Problem == "" {
		t.Errorf("the store has %+v", progress)
	}

	t.Log("another tenant has heard of none of this")
	s.AddHosts(1)
	holdHost(s, "bank", "vault", api.ClusterSpec{})
	if first := <-strangers.ResultChan(); first.Object.(*api.Host).Name != "h3" {
		t.Errorf("it heard of %+v", first.Object)
	}

	t.Log("a step ends with the manager that had it")
	agent.say(api.HostProgress{Step: "last", Plan: "next"})
	shown = nextAt(t, events, "last", shown.ResourceVersion)
	s.First.Kill()
	nextAt(t, events, display.Working, shown.ResourceVersion)
}

func TestStepsAreSeenThroughEachOfThreeManagersAndAfterAFailover(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	agent := newStepper(s)
	second, third := s.AddManager("m2"), s.AddManager("m3")
	list, err := second.Hosts().List(t.Context(), metav1.ListOptions{})
	s.Must(err)
	events := watchHosts(s, second.Client, list.ResourceVersion)
	expect := func(step string, through ...*managertest.Manager) {
		t.Helper()
		agent.say(api.HostProgress{Step: step, Plan: "next"})
		nextAt(t, events, step, "")
		for _, m := range through {
			agent.awaitStep(m.Client, step)
		}
	}
	expect("fetching", s.First, second, third)

	s.First.Kill()
	agent.dial(third)
	expect("starting etcd", second, third)

	t.Log("the manager that returns sees it too")
	s.First.Start()
	expect("starting the kubelet", s.First, second, third)
	if got := stepOf(record.Hosts.Get(s.Records(), "h2")); got != display.Working {
		t.Errorf("the store has the step %q", got)
	}
}

func TestStepsAreStoredWhileAnOlderManagerMayShowThem(t *testing.T) {
	t.Parallel()
	s := managertest.NewSiteAtFormat(t, 1)
	agent := newStepper(s)
	agent.say(api.HostProgress{Step: "fetching", Plan: "next"})
	agent.awaitStep(s.Client, "fetching")
	if got := stepOf(record.Hosts.Get(s.Records(), "h2")); got != "fetching" {
		t.Errorf("the store has the step %q", got)
	}
}
