package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	restFor       = 30 * time.Second
	latencySample = 2000
)

// fleet is a simulated lab with one manager, and a cluster of 3+7 for every ten hosts.
type fleet struct {
	*lab
	b     *testing.B
	hosts int
	raw   rest.Interface
}

// BenchmarkFleet measures one manager under $MUSTER_HOSTS simulated hosts, by default 10,000, and under a tenth of them.
// With $MUSTER_PROFILES, it writes the manager's profiles into that directory.
func BenchmarkFleet(b *testing.B) {
	hosts, err := strconv.Atoi(cmp.Or(os.Getenv("MUSTER_HOSTS"), "10000"))
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		small := newFleet(b, hosts/10)
		tenth, _ := small.makeClusters()
		small.muster("lab", "down")

		f := newFleet(b, hosts)
		wall, cpu := f.makeClusters()
		b.ReportMetric(wall, "ready-s")
		b.ReportMetric(cpu, "ready-manager-cpu-s")
		b.ReportMetric(wall/tenth, "x-tenth")
		f.rests()
		f.answers()
		status := must(f.manager().NewStatus())
		b.ReportMetric(float64(status.VmRSS)/(1<<20), "rss-MiB")
		b.ReportMetric(float64(status.RssAnon)/(1<<20), "anon-MiB")
		b.ReportMetric(float64(status.VmHWM)/(1<<20), "peak-rss-MiB")
		f.profile("heap", "heap")
		f.profile("goroutine", "goroutine")
		f.restarts()
		f.muster("lab", "down")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFleet(b *testing.B, hosts int) *fleet {
	f := &fleet{lab: simulatedLab(b, hosts, "--racks", strconv.Itoa(max(3, hosts/40))), b: b, hosts: hosts}
	config := must(clientcmd.BuildConfigFromFlags("", filepath.Join(f.dir, "admin.kubeconfig")))
	config.QPS = -1
	f.raw = kubernetes.NewForConfigOrDie(config).Discovery().RESTClient()
	return f
}

func (f *fleet) manager() procfs.Proc {
	var record struct{ PID int }
	must(0, json.Unmarshal(must(os.ReadFile(filepath.Join(f.dir, "data", "run", "m1"))), &record))
	return must(procfs.NewProc(record.PID))
}

func (f *fleet) cpu() float64 { return must(f.manager().Stat()).CPUTime() }

// metric is -1 while the manager does not answer.
func (f *fleet) metric(name string) float64 {
	text, _ := f.raw.Get().AbsPath("/metrics").MaxRetries(0).DoRaw(f.b.Context())
	found := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`).FindSubmatch(text)
	if found == nil {
		return -1
	}
	return must(strconv.ParseFloat(string(found[1]), 64))
}

func (f *fleet) awaitMetric(name string, want int) {
	eventually(f.b, fmt.Sprint(name, " is ", want), func() error { return same(fmt.Sprint(int(f.metric(name))), fmt.Sprint(want)) })
}

func (f *fleet) profile(name, path string, params ...string) {
	if dir := os.Getenv("MUSTER_PROFILES"); dir != "" {
		request := f.raw.Get().AbsPath("/debug/pprof", path)
		if len(params) > 0 {
			request.Param(params[0], params[1])
		}
		if content, err := request.DoRaw(f.b.Context()); err == nil {
			must(0, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.pprof", name, f.hosts)), content, 0o644))
		}
	}
}

func (f *fleet) makeClusters() (wall, cpu float64) {
	var manifest strings.Builder
	for n := range f.hosts / 10 {
		fmt.Fprintf(&manifest, "---\napiVersion: muster.dev/v1\nkind: Cluster\nmetadata: {name: c%d}\n"+
			"spec: {controlPlane: {count: 3, spread: {key: rack}}, workers: [{name: general, count: 7}]}\n", n)
	}
	var ready atomic.Bool
	go func() {
		for part := 0; os.Getenv("MUSTER_PROFILES") != "" && !ready.Load(); part++ {
			f.profile(fmt.Sprint("apply", part), "profile", "seconds", strconv.Itoa(max(1, f.hosts/1000)))
		}
	}()
	began, before := time.Now(), f.cpu()
	f.apply(manifest.String())
	f.awaitMetric(`muster_clusters{condition="Ready",status="True"}`, f.hosts/10)
	ready.Store(true)
	wall, cpu = time.Since(began).Seconds(), f.cpu()-before
	f.b.Logf("%d hosts: all Ready after %.1f s, with %.1f s of the manager's CPU", f.hosts, wall, cpu)
	f.awaitMetric(`muster_clusters{condition="RolledOut",status="True"}`, f.hosts/10)
	return wall, cpu
}

func (f *fleet) rests() {
	const revision = "muster_store_revision"
	eventually(f.b, "the last reports are in", func() error {
		before := f.metric(revision)
		time.Sleep(3 * time.Second)
		return same(fmt.Sprint(f.metric(revision)), fmt.Sprint(before))
	})
	writes, before := f.metric(revision), f.cpu()
	time.Sleep(restFor)
	f.b.ReportMetric((f.cpu()-before)/restFor.Seconds(), "rest-cores")
	f.b.ReportMetric(f.metric(revision)-writes, "rest-writes")
	f.profile("rest", "profile", "seconds", "10")
}

func (f *fleet) answers() {
	random := rand.New(rand.NewPCG(1, 1))
	took := make([]time.Duration, latencySample)
	for i := range took {
		began := time.Now()
		must(f.client.Hosts().Get(f.b.Context(), fmt.Sprint("h", 1+random.IntN(f.hosts)), metav1.GetOptions{}))
		took[i] = time.Since(began)
	}
	slices.Sort(took)
	f.b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "get-p99-ms")
}

func (f *fleet) restarts() {
	f.muster("lab", "kill", "m1")
	began := time.Now()
	f.muster("lab", "start", "m1")
	eventually(f.b, "the API serves", func() error {
		_, err := f.client.Hosts().Get(f.b.Context(), "h1", metav1.GetOptions{})
		return err
	})
	f.b.ReportMetric(time.Since(began).Seconds(), "restart-api-s")
	go f.profile("restart", "profile", "seconds", "10")
	f.awaitMetric("muster_agents_connected", f.hosts)
	f.b.ReportMetric(time.Since(began).Seconds(), "restart-agents-s")
	silent := must(f.client.Events(metav1.NamespaceDefault).List(f.b.Context(), metav1.ListOptions{FieldSelector: "reason=Silent"}))
	f.b.ReportMetric(float64(len(silent.Items)), "declared-dead")
}
