package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/testenv"
)

// outsideBackend is a Service that leads to this machine.
const outsideBackend = `---
{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {traefik.ingress.kubernetes.io/service.serversscheme: %s}}, spec: {ports: [{port: 80}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %[1]s, labels: {kubernetes.io/service-name: %[1]s}},
  addressType: IPv4, ports: [{name: "", port: %[3]d}], endpoints: [{addresses: [%[4]s], conditions: {ready: true, serving: true}}]}
`

// shopRoutes name no class, and so get the default.
const shopRoutes = `---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  tls: [{hosts: [shop.example.com], secretName: shop}]
  rules:
    - host: shop.example.com
      http:
        paths:
          - {path: /cgi-bin, pathType: Prefix, backend: {service: {name: first, port: {number: 80}}}}
          - {path: /echo, pathType: Exact, backend: {service: {name: sockets, port: {number: 80}}}}
          - {path: /grpc.health.v1.Health, pathType: Prefix, backend: {service: {name: calls, port: {number: 80}}}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: shop}, spec: {gatewayClassName: muster, listeners: [{name: web, port: 80, protocol: HTTP}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: shop},
  spec: {parentRefs: [{name: shop}], hostnames: [gateway.example.com], rules: [{backendRefs: [{name: first, port: 80}]}]}}
`

func (s trafficSite) ingress() string {
	s.t.Helper()
	says(s.t, "Ready ", func() result { return s.condition(api.ClusterIngressReady) })
	return s.muster("get", "cluster", "shop", "-o", "jsonpath={.status.ingressAddresses[0]}")
}

func (s *flatSite) serveOutside(name, scheme string, serve func(net.Listener) error) {
	listener, err := net.Listen("tcp", s.client[0]+":0")
	s.ok(err)
	s.t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = serve(listener) }()
	s.create(fmt.Sprintf(outsideBackend, name, scheme, listener.Addr().(*net.TCPAddr).Port, s.client[0]))
}

func (s *flatSite) routes() {
	address, now := s.ingress(), time.Now()
	ca := pki.NewAuthority("shop", now)
	authority, err := ca.Authority()
	s.ok(err)
	serving, err := authority.Issue(pki.Profile{Serves: []string{"shop.example.com"}, Lifetime: time.Hour}, now)
	s.ok(err)
	s.k.kubectl("create", "secret", "tls", "shop", "--cert", s.save(serving.Certificate), "--key", s.save(serving.Key))
	security := &tls.Config{ServerName: "shop.example.com", RootCAs: x509.NewCertPool()}
	security.RootCAs.AppendCertsFromPEM([]byte(ca.Certificate))

	calls := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(calls, health.NewServer())
	s.serveOutside("calls", "h2c", calls.Serve)
	s.serveOutside("sockets", "http", (&http.Server{Handler: websocket.Handler(func(c *websocket.Conn) { _, _ = io.Copy(c, c) })}).Serve)
	s.create(shopRoutes)

	for _, host := range []string{"shop.example.com", "gateway.example.com"} {
		eventually(s.t, host+" is told the client's address", func() error {
			words, err := fetch(urlOf(address, 80, whoamiPath), host, 3*time.Second)
			if err == nil && !slices.Contains(words, s.client[0]) {
				return fmt.Errorf("it says %v", words)
			}
			return err
		})
	}
	for host, path := range map[string]string{"other.example.com": whoamiPath, "shop.example.com": "/cgi-binary"} {
		if _, err := fetch(urlOf(address, 80, path), host, time.Minute); err == nil || !strings.Contains(err.Error(), "404") {
			s.t.Errorf("%s%s gives %v", host, path, err)
		}
	}
	says(s.t, address+" "+address, func() result {
		return s.k.tryKubectl("get", "ingress/shop", "gateway/shop", "-o", "jsonpath={.items[0].status.loadBalancer.ingress[0].ip} {.items[1].status.addresses[0].value}")
	})
	eventually(s.t, "gRPC goes through, under the Secret's certificate", func() error {
		conn, err := grpc.NewClient(address+":443", grpc.WithTransportCredentials(credentials.NewTLS(security)), grpc.WithAuthority(security.ServerName))
		s.ok(err)
		defer conn.Close()
		ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Second)
		defer cancel()
		_, err = grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
		return err
	})
	conn, err := tls.Dial("tcp", address+":443", security)
	s.ok(err)
	defer conn.Close()
	config, err := websocket.NewConfig("wss://shop.example.com/echo", "https://shop.example.com")
	s.ok(err)
	socket, err := websocket.NewClient(config, conn)
	s.ok(err)
	var heard string
	s.ok(websocket.Message.Send(socket, "hello"))
	if s.ok(websocket.Message.Receive(socket, &heard)); heard != "hello" {
		s.t.Errorf("the WebSocket says %q", heard)
	}

	const account = "system:serviceaccount:kube-system:muster-ingress"
	for _, request := range []string{"create pods", "update secrets", "delete ingresses", "update services"} {
		if r := s.k.tryKubectl(append([]string{"auth", "can-i", "--as", account}, strings.Fields(request)...)...); r.status == 0 {
			s.t.Errorf("Traefik may %s", request)
		}
	}
}

// routesToApps comes after the site's ranges have been narrowed to the manager's machine.
func (s *flatSite) routesToApps() {
	address := s.ingress()
	s.apply(`{apiVersion: muster.dev/v1, kind: App, metadata: {name: store}, spec: {cluster: shop, terminationGracePeriodSeconds: 1, containers: [
		{name: web, image: "localhost/busybox:lab", command: [sh, -c, "httpd -p 8081 -h /etc; exec httpd -f -p 8080 -h /etc"],
		 ports: [{port: 8080, scope: public, host: open.example.com}, {port: 8081, scope: site, host: closed.example.com}]}]}}`, "--wait")
	s.says(s.muster("get", "app", "store", "-o", `jsonpath={.status.endpoints[?(@.host=="open.example.com")].address}`), address)
	url := urlOf(address, 80, "/hostname")
	eventually(s.t, "the one name is open, and the other only to the site", func() error {
		if _, err := fetch(url, "open.example.com", 3*time.Second); err != nil {
			return err
		}
		if _, err := fetch(url, "closed.example.com", 3*time.Second); err == nil || !strings.Contains(err.Error(), "403") {
			return fmt.Errorf("a stranger gets %w", err)
		}
		return s.tryOn("m1", "curl -fsSm 2 -H 'Host: closed.example.com' "+url).err()
	})
	s.muster("delete", "app", "store")
	if left := s.k.kubectl("get", "ingress", "-o", "name"); strings.Contains(left, "store") {
		s.t.Errorf("these are left: %s", left)
	}
}

// autoscaled uses far more memory than it requests.
const autoscaled = `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: hungry}, spec: {selector: {matchLabels: {app: hungry}}, template: {metadata: {labels: {app: hungry}}, spec: {
  terminationGracePeriodSeconds: 1, containers: [{name: main, image: "localhost/busybox:lab", command: [sh, -c, "while :; do date >/tmp/now; sleep 1; done"]}]}}}}
---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: hungry}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: hungry},
  maxReplicas: 2, metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Ki}}}]}}
`

func (s *flatSite) scales() {
	says(s.t, "Ready ", func() result { return s.condition(api.ClusterMetricsReady) })
	says(s.t, s.workers[0], func() result { return s.k.tryKubectl("top", "nodes") })
	says(s.t, "hungry-", func() result { return s.k.tryKubectl("top", "pods") })
	says(s.t, "2/2", func() result { return s.k.tryKubectl("get", "deployment", "hungry") })
	s.k.kubectl("delete", "hpa,deployment", "hungry")
}

// ownMetricsAPI is the one object that a tenant's metrics-server has in common with Muster's.
const ownMetricsAPI = `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.k8s.io},
  spec: {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true,
    service: {name: metrics-server, namespace: kube-system, port: 443}}}`

func (s *flatSite) givesWay() {
	helm, chart := testenv.Tool(s.t, helmPath), s.t.TempDir()
	s.ok(os.Mkdir(filepath.Join(chart, "templates"), 0o755))
	s.ok(os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: metrics-server, version: 1.0.0}"), 0o644))
	s.ok(os.WriteFile(filepath.Join(chart, "templates", "api.yaml"), []byte("---\n# A comment keeps it from passing for JSON.\n"+ownMetricsAPI), 0o644))
	s.k.must(s.k.try(helm, "install", "metrics-server", chart, "--namespace", "kube-system"))
	eventually(s.t, "Muster's own has gone", func() error {
		left := s.k.kubectl("get", "daemonsets,services,serviceaccounts,clusterroles", "-A", "-l", "muster.dev/add-on=metrics", "-o", "name") + s.must(s.condition(api.ClusterMetricsReady))
		if left != "" {
			return fmt.Errorf("%s", left)
		}
		return nil
	})
	s.says(s.k.kubectl("get", "apiservice", "v1beta1.metrics.k8s.io"), "kube-system/metrics-server")
	s.k.must(s.k.try(helm, "uninstall", "metrics-server", "--namespace", "kube-system"))
	says(s.t, "muster-metrics", func() result { return s.k.tryKubectl("get", "daemonsets", "-n", "kube-system") })
	s.kubectl("patch", "cluster", "shop", "--type", "merge", "-p", `{"spec": {"metrics": "none"}}`)
	s.k.kubectl("wait", "--for=delete", "serviceaccount/muster-metrics", "apiservice/v1beta1.metrics.k8s.io", "-n", "kube-system", "--timeout", "3m")
}

func (s *flatSite) upgradesIngress() {
	dir, url := withoutAddOns(s.t), urlOf(s.ingress(), 80, whoamiPath)
	s.must(s.try("sh", "-ec", `mkdir "$1/add-ons"; cd "$1/add-ons"; ln -s "$0"/add-ons/[gm]* .; cp "$0/add-ons/traefik" .; echo >>traefik`, releaseDir, dir))
	s.says(s.muster("release", "add", "--from", dir), "-r2 created")
	pods := func() []string {
		return strings.Fields(s.k.kubectl("get", "pods", "-n", "kube-system", "-l", "muster.dev/add-on=ingress", "-o", "name"))
	}
	s.k.kubectl("rollout", "status", "daemonset/muster-ingress", "-n", "kube-system", "--timeout", "3m")
	old, calls := pods(), map[string]func(context.Context, int) error{}
	for _, host := range []string{"shop.example.com", "gateway.example.com"} {
		calls[host] = func(context.Context, int) error {
			_, err := fetch(url, host, 30*time.Second)
			return err
		}
	}
	for host, load := range s.underLoad(func() {
		s.muster("upgrade", "shop", release.DefaultVersion+"-r2", "--wait", "--timeout", "4m")
		eventually(s.t, "every pod is a new one", func() error {
			if now := pods(); len(now) != len(old) || slices.ContainsFunc(now, func(pod string) bool { return slices.Contains(old, pod) }) {
				return fmt.Errorf("they were %v and are %v", old, now)
			}
			return nil
		})
	}, calls) {
		if s.t.Logf("%s: %d of %d requests failed", host, len(load.failures), load.calls); len(load.failures) > 0 {
			s.t.Error(load.failures)
		}
	}
}
