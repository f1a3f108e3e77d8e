package e2e

import (
	"fmt"
	"net"
	"strings"
)

// webPod is a pod that serves its own name on port 8080, and at /cgi-bin/client the address of who asks.
type webPod struct {
	cluster shell
	name    string
	// addresses are in the order of the cluster's families.
	addresses []string
}

// webPodOn returns a webPod's manifest, with a Service of its name. A host port of 0 is none.
func webPodOn(node, name string, hostPort int) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Pod
metadata: {name: %[2]s, labels: {app: %[2]s}}
spec:
  nodeName: %[1]s
  terminationGracePeriodSeconds: 0
  containers:
    - name: web
      image: localhost/busybox:lab
      ports: [{name: http, containerPort: 8080, hostPort: %[3]d}]
      command:
        - sh
        - -c
        - |
          mkdir -p /www/cgi-bin && cd /www && hostname >index.html
          printf '#!/bin/sh\necho; echo "$REMOTE_ADDR"' >cgi-bin/client && chmod +x cgi-bin/client
          exec httpd -f -p 8080
---
apiVersion: v1
kind: Service
metadata: {name: %[2]s}
spec: {type: NodePort, selector: {app: %[2]s}, ipFamilyPolicy: PreferDualStack, ports: [{port: 80, targetPort: http}]}
`, node, name, hostPort)
}

func (s shell) createEventually(manifest string) {
	s.t.Helper()
	eventually(s.t, "the cluster takes the manifest", func() error { return s.feed(manifest).tryKubectl("apply", "-f", "-").err() })
}

func (s shell) awaitWebPod(name string) webPod {
	s.t.Helper()
	s.kubectl("wait", "--for=condition=Ready", "--timeout=3m", "pod/"+name)
	return webPod{s, name, strings.Fields(s.kubectl("get", "pod", name, "-o", "jsonpath={.status.podIPs[*].ip}"))}
}

func (p webPod) service(jsonPath string) string {
	p.cluster.t.Helper()
	return p.cluster.kubectl("get", "service", p.name, "-o", "jsonpath={"+jsonPath+"}")
}

func (p webPod) vantage() vantage {
	return vantage{p.cluster, p.name, func(script string) result { return p.cluster.tryKubectl("exec", p.name, "--", "sh", "-ec", script) }}
}

func (l *lab) vantage(host string) vantage {
	return vantage{l.shell, host, func(script string) result { return l.tryOn(host, script) }}
}

// vantage is a pod or a host that connections are made from.
type vantage struct {
	shell
	name string
	run  func(script string) result
}

func (v vantage) prints(script, want string) {
	v.t.Helper()
	eventually(v.t, fmt.Sprintf("%s gets %q", v.name, want), func() error {
		r := v.run(script)
		if r.status == 0 && strings.Contains(r.stdout, want) {
			return nil
		}
		return fmt.Errorf("%s", r)
	})
}

// fetches waits until target, which is HOST:PORT and perhaps a path, answers with want.
func (v vantage) fetches(target, want string) {
	v.t.Helper()
	v.prints(fmt.Sprintf("busybox timeout 3 busybox wget -qO- 'http://%s'", target), want)
}

// dial prints "open" or "shut".
func dial(host, port string) string {
	return fmt.Sprintf("if busybox nc -w 1 %s %s -e true; then echo open; else echo shut; fi", host, port)
}

func (v vantage) findsShut(host string, ports ...string) {
	v.t.Helper()
	for _, port := range ports {
		if v.must(v.run(dial(host, port))) != "shut" {
			v.t.Errorf("%s reaches %s", v.name, net.JoinHostPort(host, port))
		}
	}
}
