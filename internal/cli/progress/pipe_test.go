package progress

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// instant is a blocker, and what the hosts h1, h2 and so on are doing: a step, or "step!problem".
type instant struct {
	second          int
	reason, message string
	hosts           []string
}

func wantLog(t *testing.T, target Target, story []instant, want string) {
	t.Helper()
	var log strings.Builder
	screen := newDisplay(&log)
	for _, now := range story {
		r := rollout{Target: target, loaded: true, cluster: shop(2, now.reason, now.reason)}
		for i := range r.cluster.Status.Conditions {
			r.cluster.Status.Conditions[i].Message = now.message
		}
		if target.IsApp {
			r.cluster, r.app = nil, &api.App{ObjectMeta: metav1.ObjectMeta{UID: target.UID}, Status: api.AppStatus{Conditions: r.cluster.Status.Conditions}}
		}
		for i, doing := range now.hosts {
			step, problem, _ := strings.Cut(doing, "!")
			r.hosts = append(r.hosts, hostAt(fmt.Sprint("h", i+1), api.HostProgress{Step: step, Problem: problem}))
		}
		screen.show(view{rollouts: []rollout{r}, elapsed: time.Duration(now.second) * time.Second})
	}
	if got := "\n" + strings.ReplaceAll(log.String(), "`", "'"); got != want {
		t.Errorf("got%s\nwant%s", got, want)
	}
}

func TestAPipeSaysEachStepOnce(t *testing.T) {
	const plan, node = "taking up its plan", "waiting for the Node to be Ready"
	wantLog(t, applied, []instant{
		{0, "Progressing", "choosing hosts", nil},
		{1, "Progressing", "h1, h2, h3: " + plan, []string{plan, plan, plan}},
		{2, "Progressing", "h1, h2: " + plan + "; h3: " + node, []string{plan, plan, "running"}},
		{3, "Progressing", "h1: " + plan + "; h2, h3: " + node, []string{plan, "running", "running"}},
		{4, "Progressing", "h1: the Node is not Ready: no network; h2: " + node + ". If that lasts, see `muster host logs h1 kubelet`", []string{"running", "running", "running"}},
		{5, "Progressing", "h2: the Node is not Ready: no network. If that lasts, see `muster host logs h2 kubelet`", []string{"running", "running", "running"}},
		{6, "Progressing", "h2: " + node, []string{"running", "running", "running"}},
		{40, "Progressing", "h2: " + node, []string{"running", "running", "running"}},
		{80, "Progressing", "h2: " + node, []string{"running", "running", "running"}},
		{81, "Ready", "", []string{"running", "running", "running"}},
		{120, "Ready", "", []string{"running", "running", "running"}},
	}, `
  0.0s cluster shop: Progressing: choosing hosts
  1.0s hosts h1, h2, h3: taking up its plan
  2.0s host h3: running
  2.0s cluster shop: Progressing: h3: waiting for the Node to be Ready
  4.0s cluster shop: Progressing: h1: the Node is not Ready: no network. If that lasts, see 'muster host logs h1 kubelet'
 40.0s cluster shop: still Progressing: h2: waiting for the Node to be Ready
 81.0s cluster shop: Ready
`)
}

func TestAPipeSaysEachProblemOnceWithItsNextStep(t *testing.T) {
	const full, refused = "host h1, starting etcd: disk full. See `muster host logs h1 etcd`", "a manifest is refused. Correct it. Also, "
	wantLog(t, applied, []instant{
		{0, "Progressing", "h1, h2: starting etcd", []string{"starting etcd", "starting etcd"}},
		{1, "Progressing", "h1, h2: starting etcd", []string{"starting etcd!disk full", "starting etcd"}},
		{2, "HostFailing", full, []string{"starting etcd!disk full", "starting etcd"}},
		{3, "HostFailing", full, []string{"starting etcd!disk full", "starting etcd!exited 2 times"}},
		{4, "Progressing", "h1, h2: starting etcd", []string{"starting etcd", "starting etcd"}},
		{5, "HostFailing", full, []string{"starting etcd!disk full", "starting etcd!exited 3 times"}},
		{6, "HostFailing", refused + "h1, h2: starting etcd", []string{"starting etcd", "starting etcd"}},
		{7, "HostFailing", refused + "h2: starting etcd", []string{"starting etcd", "starting etcd"}},
	}, `
  0.0s hosts h1, h2: starting etcd
  2.0s cluster shop: HostFailing: host h1, starting etcd: disk full. See 'muster host logs h1 etcd'
  3.0s host h2: starting etcd: exited 2 times. See 'muster describe host h2'
  6.0s cluster shop: HostFailing: a manifest is refused. Correct it. Also, h1, h2: starting etcd
`)
}

func TestAPipeSaysAProblemOnceWhicheverHostsHaveIt(t *testing.T) {
	failing := func(host, problem string) string {
		return "host " + host + ", waiting: " + problem + ". See `muster describe host " + host + "`"
	}
	wantLog(t, applied, []instant{
		{0, "HostFailing", failing("h3", "no Node h3"), []string{"waiting", "waiting", "waiting"}},
		{1, "HostFailing", failing("h3", "no Node h3"), []string{"waiting!no API", "waiting!no API", "waiting!no Node h3"}},
		{2, "HostFailing", failing("h1", "no API"), []string{"waiting!no API", "waiting!no Node h2", "waiting!no API"}},
		{3, "HostFailing", failing("h2", "no Node h2"), []string{"waiting", "waiting!no Node h2", "waiting"}},
	}, `
  0.0s hosts h1, h2, h3: waiting
  0.0s cluster shop: HostFailing: host h3, waiting: no Node h3. See 'muster describe host h3'
  1.0s hosts h1, h2: waiting: no API. See 'muster describe host h1'
`)
}

func TestAPipeDoesNotRepeatAnAppForEachPod(t *testing.T) {
	const waits, ends = " of 2 pods are up to date and ready; see pod web-7d4b9c8f6d-", "container web keeps ending. See pod web-7d4b9c8f6d-"
	wantLog(t, Target{Namespace: "default", Name: "web", UID: "uid", Generation: 2, IsApp: true}, []instant{
		{0, "Progressing", "0" + waits + "bx2kq", nil},
		{1, "Progressing", "0" + waits + "9zt5w", nil},
		{2, "CrashLoop", ends + "bx2kq", nil},
		{3, "Progressing", "1" + waits + "bx2kq", nil},
		{4, "CrashLoop", ends + "9zt5w", nil},
		{5, "Ready", "", nil},
	}, `
  0.0s app web: Progressing: 0 of 2 pods are up to date and ready; see pod web-7d4b9c8f6d-bx2kq
  2.0s app web: CrashLoop: container web keeps ending. See pod web-7d4b9c8f6d-bx2kq
  5.0s app web: Ready
`)
}
