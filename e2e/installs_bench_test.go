package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

// BenchmarkInstalls orders 1,000 simulated bare hosts erased and installed at once, through one manager that has 200 agents
// connected. It measures what that adds to the manager's memory, the new hosts' own agents included.
func BenchmarkInstalls(b *testing.B) {
	const enrolled, bare = 200, 1000
	for b.Loop() {
		f := newFleet(b, enrolled, "--bare", fmt.Sprint(bare))
		before, cpu, began := must(f.manager().NewStatus()), f.cpu(), time.Now()
		var orders errgroup.Group
		orders.SetLimit(32)
		for n := range bare {
			orders.Go(func() error {
				return f.client.InstallHost(b.Context(), fmt.Sprint("b", n+1), api.InstallRequest{Erase: true})
			})
		}
		must(0, orders.Wait())

		mostAnonymous, available := before.RssAnon, 0
		for moved := time.Now(); available < enrolled+bare; time.Sleep(500 * time.Millisecond) {
			mostAnonymous = max(mostAnonymous, must(f.manager().NewStatus()).RssAnon)
			if now := int(f.metric(`muster_hosts{phase="Available"}`)); now > available {
				available, moved = now, time.Now()
			} else if time.Since(moved) > patience {
				b.Fatalf("only %d of the hosts are installed", available-enrolled)
			}
		}
		after := must(f.manager().NewStatus())
		b.ReportMetric(time.Since(began).Seconds(), "s")
		b.ReportMetric(f.cpu()-cpu, "manager-cpu-s")
		// The resident size includes pages of etcd's file and of the binary, which the kernel can take back.
		b.ReportMetric((float64(after.VmHWM)-float64(before.VmRSS))/(1<<20), "added-peak-rss-MiB")
		b.ReportMetric(float64(mostAnonymous-before.RssAnon)/(1<<20), "added-peak-anon-MiB")
		f.profile("installs-heap", "heap")
		checkInstalls(b.Context(), f, began)
		f.muster("lab", "down")
	}
}

// checkInstalls fails if an agent that was connected has counted as silent since, and reports the boots that an install took.
func checkInstalls(ctx context.Context, f *fleet, began time.Time) {
	var boots, installed float64
	for _, host := range must(f.client.Hosts().List(ctx, metav1.ListOptions{})).Items {
		if strings.HasPrefix(host.Name, "b") {
			boots, installed = boots+float64(host.Status.OS.FirmwareBoots), installed+1
			continue
		}
		for _, condition := range host.Status.Conditions {
			if condition.Type == api.HostConnected && (condition.Status != metav1.ConditionTrue || condition.LastTransitionTime.After(began)) {
				f.b.Errorf("%s has lost its connection: %+v", host.Name, condition)
			}
		}
	}
	f.b.ReportMetric(boots/installed, "boots/install")
}
