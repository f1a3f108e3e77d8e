package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

const (
	// settleFor keeps the end of a burst, with its last garbage collection, out of the figures at rest.
	settleFor = 10 * time.Second
	// restWindow is the time in which every agent pings once. The site backup that follows a burst may fall into any window.
	restWindow    = 10 * time.Second
	restWindows   = 5
	latencySample = 2000
	claimSample   = 5
)

// fleet is a simulated lab that one build runs: its managers, its simulator and its commands.
type fleet struct {
	*lab
	b               *testing.B
	binary          string
	hosts, managers int
	raw             rest.Interface
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFleet(b *testing.B, hosts int, flags ...string) *fleet {
	return newFleetOf(b, musterPath, hosts, 1, flags...)
}

func newFleetOf(b *testing.B, binary string, hosts, managers int, flags ...string) *fleet {
	f := &fleet{lab: newLab(b), b: b, binary: binary, hosts: hosts, managers: managers}
	f.muster(append([]string{"lab", "up", "--simulate", "--hosts", fmt.Sprint(hosts), "--racks", fmt.Sprint(max(3, hosts/40)), "--managers", fmt.Sprint(managers)}, flags...)...)
	// The store's commits would otherwise wait for the disk behind the hosts' new directories.
	syscall.Sync()
	config := must(clientcmd.BuildConfigFromFlags("", filepath.Join(f.dir, "admin.kubeconfig")))
	config.QPS = -1
	f.client, f.raw = must(client.New(config)), kubernetes.NewForConfigOrDie(config).Discovery().RESTClient()
	return f
}

func (f *fleet) muster(args ...string) string { return f.must(f.try(f.binary, args...)) }

func (f *fleet) process(name string) procfs.Proc {
	var record struct{ PID int }
	must(0, json.Unmarshal(must(os.ReadFile(filepath.Join(f.dir, "data", "run", name))), &record))
	return must(procfs.NewProc(record.PID))
}

func (f *fleet) manager() procfs.Proc { return f.process("m1") }

// cpu sums the managers' CPU time, in seconds.
func (f *fleet) cpu() (seconds float64) {
	for n := range f.managers {
		seconds += must(f.process(fmt.Sprint("m", n+1)).Stat()).CPUTime()
	}
	return seconds
}

func (f *fleet) simulationCPU() float64 { return must(f.process("daemon").Stat()).CPUTime() }

func (f *fleet) await(what string, every time.Duration, holds func(context.Context) bool) {
	err := wait.PollUntilContextTimeout(f.b.Context(), every, patience, true, func(ctx context.Context) (bool, error) { return holds(ctx), nil })
	if err != nil {
		f.b.Fatalf("gave up waiting until %s: %v", what, err)
	}
}

// metric is -1 while the manager does not answer.
func (f *fleet) metric(name string) float64 {
	text, _ := f.raw.Get().AbsPath("/metrics").MaxRetries(0).DoRaw(f.b.Context())
	found := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`).FindSubmatch(text)
	if found == nil {
		return -1
	}
	return must(strconv.ParseFloat(string(found[1]), 64))
}

// awaitMetric asks less often in a larger site, since a scrape looks at every host.
func (f *fleet) awaitMetric(name string, want int) {
	every := max(25*time.Millisecond, time.Duration(f.hosts)*25*time.Microsecond)
	f.await(fmt.Sprint(name, " is ", want), every, func(context.Context) bool { return int(f.metric(name)) == want })
}

// profilePath is "" if no profile is wanted. The release is not profiled.
func (f *fleet) profilePath(name string) string {
	dir := os.Getenv("MUSTER_PROFILES")
	if dir == "" || f.binary != musterPath {
		return ""
	}
	if f.managers > 1 {
		name = "three-" + name
	}
	return filepath.Join(dir, fmt.Sprintf("%s-%d.pprof", name, f.hosts))
}

func (f *fleet) profile(name, path string, params ...string) {
	if file := f.profilePath(name); file != "" {
		request := f.raw.Get().AbsPath("/debug/pprof", path)
		if len(params) > 0 {
			request.Param(params[0], params[1])
		}
		if content, err := request.DoRaw(f.b.Context()); err == nil {
			must(0, os.WriteFile(file, content, 0o644))
		}
	}
}

// profileApply profiles a manager and the simulation until stop is called.
func (f *fleet) profileApply() (stop func()) {
	file := f.profilePath("simulation")
	if file == "" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(f.b.Context())
	var profiling sync.WaitGroup
	profiling.Go(func() {
		for part := 0; ctx.Err() == nil; part++ {
			f.profile(fmt.Sprint("apply", part), "profile", "seconds", strconv.Itoa(max(1, f.hosts/2000)))
		}
	})
	must(0, syscall.Kill(f.process("daemon").PID, syscall.SIGUSR1))
	return func() {
		cancel()
		must(0, syscall.Kill(f.process("daemon").PID, syscall.SIGUSR1))
		profiling.Wait()
		if content, err := os.ReadFile(filepath.Join(f.dir, "data", "logs", "daemon.pprof")); err == nil {
			must(0, os.WriteFile(file, content, 0o644))
		}
	}
}

// claims returns the median time, in milliseconds, from asking for a cluster of a hundred hosts until a watch shows that it has them.
func (f *fleet) claims() float64 {
	ctx, clusters := f.b.Context(), f.client.Clusters(metav1.NamespaceDefault)
	var took []float64
	for n := range claimSample {
		cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("large", n)}}
		must(0, json.Unmarshal([]byte(`{"controlPlane": {"count": 3, "spread": {"key": "rack", "max": 1}}, "workers": [
			{"name": "w", "count": 75, "standby": 2, "spread": {"key": "rack"}},
			{"name": "big", "count": 20, "minimum": {"cpu": "4"}, "spread": {"key": "rack"}}]}`), &cluster.Spec))
		watch := must(clusters.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + cluster.Name, TimeoutSeconds: new(int64(patience.Seconds()))}))
		began := time.Now()
		must(clusters.Create(ctx, cluster, metav1.CreateOptions{}))
		for event := range watch.ResultChan() {
			if seen, ok := event.Object.(*api.Cluster); ok && seen.Status.Version != "" {
				took = append(took, time.Since(began).Seconds()*1000)
				break
			}
		}
		watch.Stop()
		f.awaitReady(cluster.Name)
		must(0, clusters.Delete(ctx, cluster.Name, metav1.DeleteOptions{}))
		f.await(cluster.Name+" is gone", 50*time.Millisecond, func(ctx context.Context) bool {
			_, err := clusters.Get(ctx, cluster.Name, metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		})
	}
	return median(took)
}

func (f *fleet) awaitReady(name string) {
	f.await(name+" is Ready", 50*time.Millisecond, func(ctx context.Context) bool {
		cluster, err := f.client.Clusters(metav1.NamespaceDefault).Get(ctx, name, metav1.GetOptions{})
		return err == nil && meta.IsStatusConditionTrue(cluster.Status.Conditions, api.ClusterReady)
	})
}

// makeClusters applies a cluster of 3+7 for every ten hosts, and measures until all are Ready.
func (f *fleet) makeClusters() figures {
	var manifest strings.Builder
	for n := range f.hosts / 10 {
		fmt.Fprintf(&manifest, "---\napiVersion: muster.dev/v1\nkind: Cluster\nmetadata: {name: c%d}\n"+
			"spec: {controlPlane: {count: 3, spread: {key: rack}}, workers: [{name: general, count: 7}]}\n", n)
	}
	defer f.profileApply()()
	revision, cpu, simulation, began := f.metric("muster_store_revision"), f.cpu(), f.simulationCPU(), time.Now()
	f.must(f.feed(manifest.String()).try(f.binary, "apply", "-f", "-"))
	applied := time.Since(began).Seconds()
	// Asking about one cluster costs the manager next to nothing, and the last one is among the last to be Ready.
	f.awaitReady(fmt.Sprint("c", f.hosts/10-1))
	f.awaitMetric(`muster_clusters{condition="Ready",status="True"}`, f.hosts/10)
	return figures{
		"ready-s": time.Since(began).Seconds(), "apply-s": applied, "manager-cpu-s": f.cpu() - cpu, "simulation-cpu-s": f.simulationCPU() - simulation,
		"writes": f.metric("muster_store_revision") - revision,
	}
}

func (f *fleet) rests() figures {
	const revision = "muster_store_revision"
	f.awaitMetric(`muster_clusters{condition="RolledOut",status="True"}`, f.hosts/10)
	var writes float64
	f.await("the last reports are in", 2*time.Second, func(context.Context) bool {
		before := writes
		writes = f.metric(revision)
		return writes == before
	})
	time.Sleep(settleFor)
	writes = f.metric(revision)
	var cores, resident, anonymous []float64
	for range restWindows {
		before := f.cpu()
		time.Sleep(restWindow)
		status := must(f.manager().NewStatus())
		cores = append(cores, (f.cpu()-before)/restWindow.Seconds())
		resident, anonymous = append(resident, float64(status.VmRSS)/(1<<20)), append(anonymous, float64(status.RssAnon)/(1<<20))
	}
	measured := figures{
		"rest-cores": median(cores), "rest-worst-cores": slices.Max(cores), "rest-writes": f.metric(revision) - writes,
		"rss-MiB": median(resident), "anon-MiB": median(anonymous), "peak-rss-MiB": float64(must(f.manager().NewStatus()).VmHWM) / (1 << 20),
	}
	measured["get-p99-ms"] = f.answers()
	f.profile("rest", "profile", "seconds", "10")
	f.profile("heap", "heap")
	f.profile("goroutine", "goroutine")
	return measured
}

func (f *fleet) answers() float64 {
	random := rand.New(rand.NewPCG(1, 1))
	took := make([]time.Duration, latencySample)
	for i := range took {
		began := time.Now()
		must(f.client.Hosts().Get(f.b.Context(), fmt.Sprint("h", 1+random.IntN(f.hosts)), metav1.GetOptions{}))
		took[i] = time.Since(began)
	}
	slices.Sort(took)
	return took[len(took)*99/100].Seconds() * 1000
}

func (f *fleet) restarts() figures {
	f.muster("lab", "kill", "m1")
	began := time.Now()
	f.muster("lab", "start", "m1")
	f.await("the API serves", 20*time.Millisecond, func(ctx context.Context) bool {
		_, err := f.client.Hosts().Get(ctx, "h1", metav1.GetOptions{})
		return err == nil
	})
	measured := figures{"restart-api-s": time.Since(began).Seconds()}
	var profiling sync.WaitGroup
	defer profiling.Wait()
	profiling.Go(func() { f.profile("restart", "profile", "seconds", "10") })
	f.awaitMetric("muster_agents_connected", f.hosts)
	measured["restart-agents-s"] = time.Since(began).Seconds()
	silent := must(f.client.Events(metav1.NamespaceDefault).List(f.b.Context(), metav1.ListOptions{FieldSelector: "reason=Silent"}))
	measured["declared-dead"] = float64(len(silent.Items))
	return measured
}
