package gateway

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/testenv"
)

func (m *machine) haproxy(listen string, address netip.AddrPort) {
	path := filepath.Join(m.t.TempDir(), "haproxy.cfg")
	config := fmt.Sprintf("global\nmaxconn 1000\ndefaults\ntimeout connect 10s\ntimeout client 10s\ntimeout server 10s\nlisten bench\nbind %s\n%s\n", address, listen)
	m.Must(func() error { return os.WriteFile(path, []byte(config), 0o600) })
	m.start(exec.Command(testenv.Tool(m.t, "haproxy"), "-db", "-f", path))
}

var wrkRate = regexp.MustCompile(`Requests/sec: +([0-9.]+)`)

func (m *machine) requestsPerSecond(to netip.AddrPort, flags string) float64 {
	report := m.Sh("wrk -t1 -c32 -d2s %s http://%s/", flags, to)
	found := wrkRate.FindStringSubmatch(report)
	if found == nil || strings.Contains(report, "Non-2xx") || strings.Contains(report, "Socket errors") {
		m.t.Fatal(report)
	}
	rate, _ := strconv.ParseFloat(found[1], 64)
	return rate
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkAgainstHAProxy has one client fetch a small page from one server, in turn through a gateway and through
// HAProxy in TCP mode. HAProxy has a host of its own, without rules or connection tracking.
// Fetching from the server directly shows the most that anything in between could reach.
func BenchmarkAgainstHAProxy(b *testing.B) {
	testenv.Need(b, "haproxy", "wrk")
	s := newSite(b, ipv4)
	s.controlPlane("c1")
	worker, proxy := s.host("w1", "general"), s.plug("proxy", 1)
	server, throughProxy := netip.AddrPortFrom(worker.pod, 8080), netip.AddrPortFrom(proxy.address, 80)
	worker.haproxy("mode http\nhttp-request return status 200 content-type text/plain string hello", server)
	proxy.Sh("ip route add %s via %s", worker.pod, worker.address)
	proxy.haproxy("mode tcp\nserver web "+server.String(), throughProxy)
	s.client.Sh("ip route add %s via %s", worker.pod, worker.address)
	s.service("web", worker)
	s.publish(80, "site", "web")
	s.gateway("g1")
	s.apply()
	for _, front := range []netip.AddrPort{s.at(80), throughProxy} {
		s.client.reaches("tcp", front, "HTTP/1.1 400 Bad request")
	}

	for _, load := range []struct{ name, flags string }{{"kept", ""}, {"new", "-H 'Connection: close'"}} {
		b.Run(load.name, func(b *testing.B) {
			var ours, theirs, ratios, ceilings []float64
			for round := range 5 {
				ours = append(ours, s.client.requestsPerSecond(s.at(80), load.flags))
				theirs = append(theirs, s.client.requestsPerSecond(throughProxy, load.flags))
				ratios = append(ratios, ours[round]/theirs[round])
				ceilings = append(ceilings, s.client.requestsPerSecond(server, load.flags)/theirs[round])
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(ours), "gateway-req/s")
			b.ReportMetric(median(theirs), "haproxy-req/s")
			b.ReportMetric(median(ratios), "times-haproxy")
			b.ReportMetric(median(ceilings), "direct-times-haproxy")
		})
	}
}

// BenchmarkFailover reports how long a client goes without new connections after the holder has fallen silent.
func BenchmarkFailover(b *testing.B) {
	s := newSite(b, ipv4)
	s.withWeb()
	s.gateway("g1")
	s.gateway("g2")
	s.apply()
	var outages []float64
	for round := range 9 {
		old := s.holder()
		s.client.reaches("tcp", s.at(80), "w1:8080")
		// Each round fails at another point between two beats.
		time.Sleep(2*time.Second + time.Duration(round)*23*time.Millisecond)
		began := time.Now()
		old.cut()
		testenv.Eventually(b, "the address answers again", func() error {
			_, err := s.client.fetch("tcp", s.at(80), 10*time.Millisecond)
			return err
		})
		outages = append(outages, time.Since(began).Seconds())
		s.holder(old)
		old.heal()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(outages), "s-median")
	b.ReportMetric(slices.Max(outages), "s-worst")
}
