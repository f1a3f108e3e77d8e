package e2e

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

const (
	// timedClusters are made in each phase, of 3+7 hosts each.
	timedClusters = 40
	// noiseWarmUp is how long the load runs first, to use up its bursts.
	noiseWarmUp = 20 * time.Second
)

// BenchmarkNoisyTenant has one tenant at all of its default limits at once, and measures what that does to the time for another's
// new cluster and to the manager's memory. The hosts are simulated, so that time is all the manager's and the agents':
// a real cluster adds seconds that no other tenant affects.
func BenchmarkNoisyTenant(b *testing.B) {
	for b.Loop() {
		f := newFleet(b, 200)
		kubeconfig := filepath.Join(f.dir, "admin.kubeconfig")
		quietConfig, _ := newTenant(b, kubeconfig, &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "quiet"}})
		quiet := must(client.New(quietConfig))
		timeClusters(f, quiet, "warm", 3)
		alone, _ := timeClusters(f, quiet, "alone", timedClusters)
		before := must(f.manager().NewStatus())

		config, _ := newTenant(b, kubeconfig, &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "noisy"}, Spec: api.TenantSpec{MaxHosts: new(int32(1))}})
		n := &noisyTenant{Client: must(client.New(config)), b: b, raw: kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient()}
		n.fill()
		ctx, stop := context.WithCancel(b.Context())
		n.start(ctx)
		time.Sleep(noiseWarmUp)
		began, cpu, served := time.Now(), f.cpu(), n.served.Load()
		go f.profile("noisy", "profile", "seconds", "10")
		beside, slowest := timeClusters(f, quiet, "beside", timedClusters)
		took := time.Since(began).Seconds()
		b.ReportMetric((f.cpu()-cpu)/took, "manager-cores")
		b.ReportMetric(float64(n.served.Load()-served)/took, "noisy-requests/s")
		b.ReportMetric(float64(n.mostWatches.Load()), "noisy-watches")
		f.profile("noisy-heap", "heap")
		after := must(f.manager().NewStatus())
		b.Log(f.muster("get", "tenants"))
		stop()
		n.running.Wait()

		b.ReportMetric(alone.Seconds()*1000, "alone-ms")
		b.ReportMetric(beside.Seconds()*1000, "beside-ms")
		b.ReportMetric(slowest.Seconds()*1000, "slowest-beside-ms")
		b.ReportMetric(beside.Seconds()/alone.Seconds(), "x-slower")
		// The resident size includes pages of etcd's file, which the kernel can take back.
		b.ReportMetric((float64(after.VmHWM)-float64(before.VmRSS))/(1<<20), "added-peak-rss-MiB")
		b.ReportMetric((float64(after.RssAnon)-float64(before.RssAnon))/(1<<20), "added-anon-MiB")
		f.muster("lab", "down")
	}
}

// timeClusters returns the mean time from creating a cluster until it is Ready, and the longest.
func timeClusters(f *fleet, quiet *client.Client, prefix string, count int) (mean, longest time.Duration) {
	b := f.b
	clusters, took := quiet.Clusters("quiet"), make([]time.Duration, count)
	for i := range took {
		cluster := clusterWithGroups(fmt.Sprint(prefix, i), 1, 7)
		cluster.Spec.Backup = api.Backup{SkipScheduled: true, SkipLast: true}
		watch := must(clusters.Watch(b.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + cluster.Name, TimeoutSeconds: new(int64(300))}))
		began := time.Now()
		stalled := time.AfterFunc(500*time.Millisecond, func() { f.profile("stall-"+cluster.Name, "goroutine", "debug", "2") })
		must(clusters.Create(b.Context(), cluster, metav1.CreateOptions{}))
		for event := range watch.ResultChan() {
			if now, ok := event.Object.(*api.Cluster); ok && took[i] == 0 && meta.IsStatusConditionTrue(now.Status.Conditions, api.ClusterReady) {
				took[i] = time.Since(began)
				stalled.Stop()
				must(0, clusters.Delete(b.Context(), cluster.Name, metav1.DeleteOptions{}))
			} else if event.Type == "DELETED" {
				watch.Stop()
			}
		}
		if took[i] == 0 {
			b.Fatalf("cluster %s never became Ready", cluster.Name)
		}
		// This spreads the samples over the load's rhythm of one second.
		time.Sleep(730 * time.Millisecond)
	}
	for _, one := range took {
		mean += one / time.Duration(count)
	}
	return mean, slices.Max(took)
}

func clusterWithGroups(name string, groups int, each int32) *api.Cluster {
	cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.ClusterSpec{ControlPlane: api.HostGroup{Count: 3}}}
	for i := range groups {
		cluster.Spec.Workers = append(cluster.Spec.Workers, api.WorkerGroup{Name: fmt.Sprint("g", i), HostGroup: api.HostGroup{Count: each}})
	}
	return cluster
}

// noisyTenant asks for more than it may have of everything, and waits only when it is told to.
type noisyTenant struct {
	*client.Client
	b                            *testing.B
	raw                          rest.Interface
	served, watches, mostWatches atomic.Int64
	running                      sync.WaitGroup
}

const waitingClusters, wideClusters = 1000, 10

// fill stores Clusters that wait, and then Secrets until both the bytes and the objects are used up.
func (n *noisyTenant) fill() {
	ctx := n.b.Context()
	for i := range waitingClusters + wideClusters {
		groups := 1
		if i < wideClusters {
			groups = 100
		}
		must(n.Clusters("noisy").Create(ctx, clusterWithGroups(fmt.Sprint("c", i), groups, 1), metav1.CreateOptions{}))
	}
	create := func(name string, bytes int) (fits bool) {
		_, err := n.Secrets("noisy").Create(ctx, randomSecret(name, bytes), metav1.CreateOptions{})
		if err != nil && !apierrors.IsForbidden(err) {
			n.b.Fatal(err)
		}
		return err == nil
	}
	for i := range 940 {
		create(fmt.Sprint("small", i), 10)
	}
	for i := 0; create(fmt.Sprint("large", i), 600_000); i++ {
	}
	for i := 0; create(fmt.Sprint("last", i), 10); i++ {
	}
}

func (n *noisyTenant) start(ctx context.Context) {
	repeat := func(workers int, pause time.Duration, request func(i int) error) {
		var count atomic.Int64
		for range workers {
			n.running.Go(func() {
				for ctx.Err() == nil {
					if request(int(count.Add(1))) == nil {
						n.served.Add(1)
					}
					time.Sleep(pause)
				}
			})
		}
	}
	// Most watches begin at the present. Those that ask for all objects first would only get their turns one after another.
	const fromNow = "watch=true&sendInitialEvents=false&resourceVersionMatch=NotOlderThan"
	watch := func(path string, reads bool) func(int) error {
		return func(int) error {
			stream, err := n.raw.Get().RequestURI(path).Stream(ctx)
			if err != nil {
				return err
			}
			defer stream.Close()
			n.mostWatches.Store(max(n.mostWatches.Load(), n.watches.Add(1)))
			defer n.watches.Add(-1)
			if !reads {
				<-ctx.Done()
			}
			_, err = io.Copy(io.Discard, stream)
			return err
		}
	}
	const clusters, secrets = "/apis/muster.dev/v1/namespaces/noisy/clusters", "/api/v1/namespaces/noisy/secrets"
	repeat(165, time.Second, watch(clusters+"?"+fromNow, true))
	repeat(5, time.Second, watch(clusters+"?watch=true", true))
	repeat(5, time.Second, watch(clusters+"?"+fromNow, false))
	repeat(10, time.Second, watch(secrets+"?"+fromNow, true))
	repeat(1, time.Second, watch(secrets+"?"+fromNow, false))
	repeat(2, 0, func(int) error {
		_, err := n.Secrets("noisy").Update(ctx, randomSecret("large0", 600_000), metav1.UpdateOptions{})
		return err
	})
	repeat(4, 0, func(i int) error {
		patch := fmt.Sprintf(`{"spec":{"controlPlane":{"count":%d}}}`, 3+2*(i/(2*wideClusters)%2))
		_, err := n.Clusters("noisy").Patch(ctx, fmt.Sprint("c", i%(2*wideClusters)), types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	})
	repeat(2, 0, func(i int) error { return n.raw.Get().AbsPath([]string{clusters, secrets}[i%2]).Do(ctx).Error() })
	repeat(4, 15*time.Millisecond, func(i int) error { return n.raw.Get().AbsPath(secrets, fmt.Sprint("small", i%900)).Do(ctx).Error() })
}
