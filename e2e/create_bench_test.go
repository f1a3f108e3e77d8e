package e2e

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkApplyToAnswer times a cluster of 3+2 real hosts, from apply until a Deployment answers through a node port.
//
// $MUSTER_BASELINE may name a program that does the same by other means: with the argument "floor" by starting every
// process by hand, and with "kubeadm" by kubeadm. It finds Kubernetes in $K8S and etcd at $ETCD, and prints its seconds last.
func BenchmarkApplyToAnswer(b *testing.B) {
	l := realLab(b, 5, "--racks", "3")
	client := &http.Client{Timeout: 500 * time.Millisecond, Transport: &http.Transport{DisableKeepAlives: true}}
	url := "http://" + net.JoinHostPort(l.host("h5").Status.Address, "30080")
	idle := l.agentMemory("h5")
	var working float64
	for b.Loop() {
		l.muster("apply", "-f", "../examples/cluster.yaml", "--wait")
		l.tenant("demo").kubectl("apply", "-f", "../examples/hello.yaml")
		eventually(b, "the app answers", func() error {
			response, err := client.Get(url)
			if err == nil {
				err = response.Body.Close()
			}
			return err
		})
		b.StopTimer()
		working = l.agentMemory("h5")
		l.muster("delete", "cluster", "demo")
		b.StartTimer()
	}
	ours := b.Elapsed().Seconds() / float64(b.N)
	b.ReportMetric(ours, "s")
	b.ReportMetric(idle, "idle-agent-MiB")
	b.ReportMetric(working, "worker-agent-MiB")
	baseline := os.Getenv("MUSTER_BASELINE")
	if baseline == "" {
		return
	}
	l.muster("lab", "down")
	for _, peer := range []string{"floor", "kubeadm"} {
		words := strings.Fields(l.must(l.with("ETCD="+filepath.Join(releaseDir, "etcd")).try(baseline, peer)))
		theirs, err := strconv.ParseFloat(words[len(words)-1], 64)
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(theirs, peer+"-s")
		b.ReportMetric(ours/theirs, "x-"+peer)
	}
}

// agentMemory returns the anonymous memory of a host's agent, in MiB.
func (l *lab) agentMemory(host string) float64 {
	kib := l.on(host, `awk '/^RssAnon/ {print $2}' /proc/$(systemctl show --property MainPID --value muster-agent)/status`)
	return must(strconv.ParseFloat(kib, 64)) / 1024
}
