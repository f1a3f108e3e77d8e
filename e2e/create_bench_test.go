package e2e

import (
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// creationRounds is odd, so that a median is one round's.
const creationRounds = 5

// BenchmarkApplyToAnswer times a cluster of 3+2 real hosts, from apply until all nodes are Ready and an app answers.
// This build, the last release and the peers take turns, since a machine's speed drifts, and a ratio is the median of the rounds' ratios.
//
// $MUSTER_BASELINE may name a program that does the same by other means: with the argument "floor" by starting every
// process by hand, and with "kubeadm" by kubeadm. It finds Kubernetes in $K8S and etcd at $ETCD, and prints its seconds last.
func BenchmarkApplyToAnswer(b *testing.B) {
	needRealLab(b)
	baseline, peers := os.Getenv("MUSTER_BASELINE"), newShell(b).with("K8S="+releaseDir, "ETCD="+filepath.Join(releaseDir, "etcd"))
	samples := map[string][]float64{}
	for range creationRounds {
		released := timeBothWays(b, built(b, "muster-released"))
		ours := timeBothWays(b, musterPath)
		for way, took := range ours {
			samples[way+"-s"] = append(samples[way+"-s"], took)
			samples[way+"-released-s"] = append(samples[way+"-released-s"], released[way])
			samples[way+"-x-released"] = append(samples[way+"-x-released"], took/released[way])
		}
		if baseline == "" {
			continue
		}
		for _, peer := range []string{"floor", "kubeadm"} {
			words := strings.Fields(peers.must(peers.try(baseline, peer)))
			theirs := must(strconv.ParseFloat(words[len(words)-1], 64))
			samples[peer+"-s"] = append(samples[peer+"-s"], theirs)
			for way, took := range ours {
				samples[way+"-x-"+peer] = append(samples[way+"-x-"+peer], took/theirs)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range samples {
		b.Logf("%s: %.2f", unit, values)
		b.ReportMetric(slices.Sorted(slices.Values(values))[len(values)/2], unit)
	}
}

// timeBothWays has a lab of its own, since two cannot be up at once. Like the peers', its clusters have no add-ons.
func timeBothWays(b *testing.B, binary string) map[string]float64 {
	l := newLab(b)
	l.binary = binary
	l.up(5, "--racks", "3")
	defer l.muster("lab", "down")
	b.ReportMetric(l.agentMemory("h5"), "idle-agent-MiB")
	return map[string]float64{"app": l.timeCreation(b, l.createWithApp), "kubectl": l.timeCreation(b, l.createThenDeploy)}
}

// timeCreation returns the seconds until the address that create gives has answered, and then deletes the cluster.
func (l *lab) timeCreation(b *testing.B, create func() (address string)) float64 {
	client := &http.Client{Timeout: 500 * time.Millisecond, Transport: &http.Transport{DisableKeepAlives: true}}
	began := time.Now()
	address := create()
	eventually(b, "the app answers", func() error {
		response, err := client.Get("http://" + address)
		if err == nil {
			err = response.Body.Close()
		}
		return err
	})
	took := time.Since(began).Seconds()
	b.ReportMetric(l.agentMemory("h5"), "worker-agent-MiB")
	l.muster("delete", "cluster", "demo")
	return took
}

// createWithApp is one apply of a Cluster and an App, as in the README.
func (l *lab) createWithApp() string {
	l.muster("apply", "-f", "../examples/cluster.yaml", "-f", "../examples/app.yaml")
	l.muster("wait", "cluster/demo", "--for", "condition=RolledOut", "--timeout", "5m")
	cluster := must(l.client.Clusters(metav1.NamespaceDefault).Get(l.t.Context(), "demo", metav1.GetOptions{}))
	return net.JoinHostPort(must(url.Parse(cluster.Status.Endpoint)).Hostname(), "8080")
}

// createThenDeploy waits for the cluster before kubectl makes a Deployment, as the peers must.
func (l *lab) createThenDeploy() string {
	l.muster("apply", "-f", "../examples/cluster.yaml", "--wait")
	l.tenant("demo").kubectl("apply", "-f", "../examples/hello.yaml")
	return net.JoinHostPort(l.host("h5").Status.Address, "30080")
}

// agentMemory returns the anonymous memory of a host's agent, in MiB.
func (l *lab) agentMemory(host string) float64 {
	kib := l.on(host, `awk '/^RssAnon/ {print $2}' /proc/$(systemctl show --property MainPID --value muster-agent)/status`)
	return must(strconv.ParseFloat(kib, 64)) / 1024
}
