package e2e

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/internal/testenv"
)

const benchRounds = 5

// fastBackend is the machine's HAProxy as pods that answer by themselves.
const fastBackend = `---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: whoami}, spec: {selector: {matchLabels: {app: whoami}}, template: {metadata: {labels: {app: whoami}}, spec: {
  volumes: [{name: host, hostPath: {path: /}}], terminationGracePeriodSeconds: 1,
  containers: [{name: web, image: "localhost/busybox:lab", command: [chroot, /host, /usr/sbin/haproxy, -f, /etc/backend.cfg], volumeMounts: [{name: host, mountPath: /host}]}]}}}}
`

const haproxyDefaults = "global\n maxconn 1000\n nbthread 1\ndefaults\n timeout connect 5s\n timeout client 30s\n timeout server 30s\n"

// fastSite is a cluster whose workers run fastBackend.
func fastSite(l *lab, spec string) trafficSite {
	testenv.Need(l.t, "haproxy")
	for _, host := range strings.Fields(l.muster("get", "hosts", "-o", "jsonpath={.items[*].metadata.name}")) {
		l.ok(os.WriteFile(l.disk(host, "/etc/backend.cfg"), []byte(haproxyDefaults+"frontend web\n mode http\n bind :8080\n http-request return status 200 content-type text/plain string ok\n"), 0o644))
	}
	s := trafficSite{newLongLived(l, spec+", metrics: none")}
	s.create(fastBackend)
	s.k.kubectl("rollout", "status", "daemonset/whoami", "--timeout", "3m")
	return s
}

func answers(url string) func() error {
	return func() error {
		_, err := fetch(url, "", 400*time.Millisecond)
		return err
	}
}

// BenchmarkOwnAddress compares requests a second on kept connections: through a Service's own address, and through HAProxy on the same node to the same pod.
func BenchmarkOwnAddress(b *testing.B) {
	testenv.Need(b, "wrk")
	s := fastSite(realLab(b, 2, "--racks", "1"), "controlPlane: {count: 1}, workers: [{name: general, count: 1}]")
	s.create(balancerOf("own", "", localPolicy))
	node, pod := s.hostsOf("shop", "general")[0], s.k.kubectl("get", "pods", "-o", "jsonpath={.items[0].status.podIP}")
	s.ok(os.WriteFile(s.disk(node, "/etc/peer.cfg"), []byte(haproxyDefaults+"listen web\n mode tcp\n bind :8000\n server pod "+pod+":8080\n"), 0o644))
	s.on(node, "haproxy -D -f /etc/peer.cfg")
	rate := func(url string) float64 {
		eventually(b, url+" answers", answers(url))
		found := regexp.MustCompile(`Requests/sec:\s*([\d.]+)`).FindStringSubmatch(s.must(s.try("wrk", "-t1", "-c64", "-d3s", url)))
		rate, err := strconv.ParseFloat(found[1], 64)
		s.ok(err)
		return rate
	}
	var own, peer, ratios []float64
	for round := range benchRounds {
		own, peer = append(own, rate(urlOf(s.addressesOf("own")[0], 80, "/"))), append(peer, rate(urlOf(s.host(node).Status.Address, 8000, "/")))
		ratios = append(ratios, own[round]/peer[round])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(own), "own-req/s")
	b.ReportMetric(median(peer), "haproxy-req/s")
	b.ReportMetric(median(ratios), "own/haproxy")
}

// gaps tries each call every 20 ms for six seconds around a fault, and returns for each the seconds from its first failure's start to the end of its last failure's turn.
func gaps(fault func(), calls map[string]func() error) map[string]float64 {
	const every = 20 * time.Millisecond
	var mu sync.Mutex
	var running sync.WaitGroup
	first, last := map[string]time.Time{}, map[string]time.Time{}
	ticks := time.NewTicker(every)
	defer ticks.Stop()
	for i := range 300 {
		if <-ticks.C; i == 10 {
			running.Go(fault)
		}
		for name, call := range calls {
			running.Go(func() {
				if began := time.Now(); call() != nil {
					mu.Lock()
					defer mu.Unlock()
					if first[name].IsZero() || began.Before(first[name]) {
						first[name] = began
					}
					if began.Add(every).After(last[name]) {
						last[name] = began.Add(every)
					}
				}
			})
		}
	}
	running.Wait()
	seconds := map[string]float64{}
	for name := range calls {
		seconds[name] = last[name].Sub(first[name]).Seconds()
	}
	return seconds
}

func reportGaps(b *testing.B, all map[string][]float64) {
	b.ReportMetric(0, "ns/op")
	for name, seconds := range all {
		b.ReportMetric(median(seconds), name+"-median-s")
		b.ReportMetric(slices.Max(seconds), name+"-worst-s")
	}
}

// BenchmarkFailoverByARP cuts off the holder of a Service's address, and of one that keepalived at its defaults holds on the same two nodes.
func BenchmarkFailoverByARP(b *testing.B) {
	testenv.Need(b, "keepalived")
	s := fastSite(realLab(b, 3, "--racks", "1"), "controlPlane: {count: 1}, workers: [{name: general, count: 2}]")
	s.create(balancerOf("own", "", localPolicy))
	workers, virtual := s.hostsOf("shop", "general"), s.thisMachine().As4()
	virtual[3] = 240
	addresses := map[string]string{"muster": s.addressesOf("own")[0], "keepalived": netip.AddrFrom4(virtual).String()}
	for _, node := range workers {
		s.ok(os.WriteFile(s.disk(node, "/etc/keepalived.conf"),
			fmt.Appendf(nil, "vrrp_instance web {\n interface eth0\n virtual_router_id 51\n virtual_ipaddress {\n %s\n }\n}\n", addresses["keepalived"]), 0o644))
		s.on(node, "sed s/8080/80/ /etc/backend.cfg >/etc/peer.cfg; haproxy -D -f /etc/peer.cfg; keepalived -P -f /etc/keepalived.conf >/dev/null 2>&1")
	}
	all := map[string][]float64{}
	for range benchRounds {
		for name, address := range addresses {
			call := answers(urlOf(address, 80, "/"))
			// After a split, keepalived's neighbours may take seconds to hear who has won.
			eventually(b, name+" answers", call)
			time.Sleep(2 * time.Second)
			holder := s.holderOf(address, workers)
			all[name] = append(all[name], gaps(func() { s.muster("lab", "cut", holder) }, map[string]func() error{name: call})[name])
			s.muster("lab", "heal", holder)
		}
	}
	reportGaps(b, all)
	b.ReportMetric(median(all["muster"])/median(all["keepalived"]), "muster/keepalived")
}

// BenchmarkRackLoss cuts off each rack in turn, under BGP with BFD. api is the API's port, and api-read a read that needs etcd's leader.
func BenchmarkRackLoss(b *testing.B) {
	// An idle host in each rack keeps the router's link up, so that only BFD tells it.
	l := realLab(b, 9, "--routed")
	l.apply(l.routedPool())
	s := fastSite(l, "controlPlane: {count: 3, spread: {key: rack}}, workers: [{name: general, count: 3, spread: {key: rack}}]")
	s.create(balancerOf("shared", "", ""))
	shared := s.addressesOf("shared")[0]
	s.create(balancerOf("own", ownAddress, "") + balancerOf("local", "", localPolicy))
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(s.muster("kubeconfig", "shop")))
	s.ok(err)
	config.QPS, config.NextProtos, config.Dial = -1, []string{"http/1.1"}, new(net.Dialer).DialContext
	namespaces := kubernetes.NewForConfigOrDie(config).CoreV1().Namespaces()
	calls := map[string]func() error{
		"shared": answers(urlOf(shared, 80, "/")), "own": answers(urlOf(s.addressesOf("own")[0], 80, "/")), "local": answers(urlOf(s.addressesOf("local")[0], 80, "/")),
		"api": func() error {
			conn, err := net.DialTimeout("tcp", shared+":6443", 400*time.Millisecond)
			if err == nil {
				err = conn.Close()
			}
			return err
		},
		"api-read": func() error {
			ctx, cancel := context.WithTimeout(b.Context(), 400*time.Millisecond)
			defer cancel()
			_, err := namespaces.Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
			return err
		},
	}
	all := map[string][]float64{}
	for rack := 1; rack <= 3; rack++ {
		s.announcedBy(s.addressesOf("own")[0], "h1", "h2", "h3", "h4", "h5", "h6")
		s.announcedBy(shared, s.hostsOf("shop", "control-plane")...)
		// The hosts that have returned end their probation.
		time.Sleep(10 * time.Second)
		hosts := []string{fmt.Sprint("h", rack), fmt.Sprint("h", rack+3)}
		for name, seconds := range gaps(func() { s.muster(append([]string{"lab", "cut"}, hosts...)...) }, calls) {
			all[name] = append(all[name], seconds)
		}
		s.muster(append([]string{"lab", "heal"}, hosts...)...)
	}
	b.Log(all)
	reportGaps(b, all)
}
