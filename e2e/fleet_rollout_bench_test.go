package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

// BenchmarkAutoscale measures from a pod's creation until it runs on a host that its group has grown by.
func BenchmarkAutoscale(b *testing.B) {
	c := newLongLived(realLab(b, 4), "controlPlane: {count: 3}, workers: ["+burstGroup+"]")
	var took []float64
	for range 5 {
		began := time.Now()
		c.k.feed(burst("job")).kubectl("apply", "-f", "-")
		c.k.kubectl("rollout", "status", "deployment/job")
		took = append(took, time.Since(began).Seconds())
		host := c.hostsOf("shop", "burst")[0]
		c.k.kubectl("delete", "deployment", "job")
		c.awaitPhase(host, api.HostAvailable)
	}
	b.ReportMetric(median(took), "median-s")
	b.ReportMetric(slices.Max(took), "worst-s")
}

// BenchmarkFleetRollout makes 1,000 simulated clusters from one template, and then rolls two changes through them, a canary first.
func BenchmarkFleetRollout(b *testing.B) {
	const clusters = 1000
	f := newFleet(b, 3*clusters)
	template := func(more string) string {
		return `{apiVersion: muster.dev/v1, kind: ClusterTemplate, metadata: {name: standard}, spec: {cluster: {controlPlane: {count: 1}, workers: [{name: general, count: 2}], ` + more +
			`}, rollout: {waves: [{name: canary, selector: {matchLabels: {number: "0"}}}, {name: rest, atOnce: 200}]}}}` + "\n"
	}
	timed := func(name, manifest string, await func()) float64 {
		time.Sleep(settleFor)
		cpu, began := f.cpu(), time.Now()
		f.must(f.feed(manifest).try(f.binary, "apply", "-f", "-"))
		await()
		took := time.Since(began).Seconds()
		b.ReportMetric(took, name+"-s")
		b.ReportMetric(f.cpu()-cpu, name+"-manager-cpu-s")
		return took
	}
	manifest := template("")
	for n := range clusters {
		manifest += fmt.Sprintf("---\n{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: c%d, labels: {number: '%[1]d'}}, spec: {template: standard}}\n", n)
	}
	making := timed("make", manifest, func() {
		f.awaitReady(fmt.Sprint("c", clusters-1))
		f.awaitMetric(`muster_clusters{condition="RolledOut",status="True"}`, clusters)
	})
	for _, change := range [][2]string{{"setting", "backup: {keep: 3}"}, {"restart", "backup: {keep: 3}, extraArgs: {apiServer: {v: '2'}, kubelet: {v: '2'}}"}} {
		b.ReportMetric(timed(change[0], template(change[1]), func() { f.muster("rollout", "status", "template/standard") })/making, change[0]+"/make")
	}
}
