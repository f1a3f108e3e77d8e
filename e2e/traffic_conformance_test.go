package e2e

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/muster/muster/internal/agent/pause"
	"github.com/muster/muster/internal/release/imagearchive"
	"github.com/muster/muster/internal/testenv"
)

// The images that the suite's manifests name. Its DNS server is only for UDPRoutes, which Traefik lacks, so a program that waits stands in for it.
const (
	echoImage = "gcr.io/k8s-staging-gateway-api/echo-basic:v20260204-monthly-2026.01-60-g28382302"
	dnsImage  = "registry.k8s.io/coredns/coredns:v1.12.2"
)

// TestGatewayAPIConformance runs all that Traefik says it supports, but for one test. The lab's Traefik has CVE-2026-54765,
// and passes that only while it still serves the routes of the test before.
func TestGatewayAPIConformance(t *testing.T) {
	onlyInSoak(t)
	suite, report := testenv.Tool(t, filepath.Join(filepath.Dir(musterPath), "conformance.test")), filepath.Join(t.TempDir(), "report.yaml")
	l := realLab(t, 1)
	l.needAddOns()
	echo, err := os.ReadFile(filepath.Join(filepath.Dir(musterPath), "echo-basic"))
	l.ok(err)
	waits, err := pause.Program(l.host("h1").Status.Facts.Architecture)
	l.ok(err)
	for file, image := range map[string]imagearchive.Image{
		"echo.tar": {Name: echoImage, Entries: []imagearchive.Entry{imagearchive.File("program", 0o755, echo)}},
		"dns.tar":  {Name: dnsImage, Entries: []imagearchive.Entry{imagearchive.File("program", 0o755, waits)}},
	} {
		image.Config.Entrypoint = []string{"/program"}
		archive, err := image.Archive()
		l.ok(err)
		l.ok(os.WriteFile(l.disk("h1", "/etc/muster/images/"+file), archive, 0o644))
	}
	l.apply(`{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {controlPlane: {count: 1}, metrics: none,
		network: {endpoint: {mode: hosts}}, ingress: {enabled: true, ports: [8080, 8443, 8883]}}}`, "--wait")
	s := trafficSite{&longLived{lab: l, k: l.tenant("shop")}}
	s.ingress()

	ctx, cancel := context.WithTimeout(t.Context(), 45*time.Minute)
	defer cancel()
	run := s.k.command(ctx, suite, "-test.v", "-test.timeout=40m", "-gateway-class=muster", "-conformance-profiles=GATEWAY-HTTP,GATEWAY-GRPC,GATEWAY-TLS",
		"-skip-tests=HTTPRouteBackendRequestHeaderModifier", "-cleanup-base-resources=false", "-report-output="+report,
		"-organization=muster", "-project=muster", "-url=https://github.com/muster/muster", "-version=dev", "-contact=https://github.com/muster/muster")
	run.Stdout, run.Stderr = t.Output(), t.Output()
	err = run.Run()
	counts, _ := os.ReadFile(report)
	t.Logf("%s", counts)
	l.ok(err)
}
