package e2e

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

const frontedCluster = `
apiVersion: muster.dev/v1
kind: Cluster
metadata: {name: shop}
spec:
  controlPlane: {count: 1}
  gateways: {count: %d, ports: [%s]}
  network: {endpoint: {mode: floating}}
`

const frontedServices = `
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec:
  containers:
    - name: web
      image: localhost/busybox:lab
      command: [sh, -c, "echo I am web >/tmp/index.html; httpd -p 8080 -h /tmp; exec nc -ll -p 7000 -e cat"]
      ports: [{containerPort: 8080, hostPort: 30081}]
---
apiVersion: v1
kind: Service
metadata: {name: first}
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{name: web, port: 80, targetPort: 8080, nodePort: 30080}, {name: echo, port: 7000}]
---
apiVersion: v1
kind: Service
metadata: {name: second}
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
`

// front is a real cluster with a floating address. Its client is a host that no cluster has.
type front struct {
	*lab
	k                      shell
	address, plane, client string
}

// TestGateways follows one cluster's address from its control plane to gateways and back. Each step builds on the last.
func TestGateways(whole *testing.T) {
	t := newStory(whole)
	l := realLab(t, 4, "--racks", "1")
	pristine := l.on("h1", hostState+floatingState)
	f := &front{lab: l}
	f.change(0, "")
	endpoint, err := url.Parse(l.muster("get", "cluster", "shop", "-o", "jsonpath={.status.endpoint}"))
	if err != nil {
		t.Fatal(err)
	}
	f.k, f.address, f.plane, f.client = l.tenant("shop"), endpoint.Hostname(), l.hostsOf("shop", api.ControlPlaneGroup)[0], "m1"

	t.step("a LoadBalancer gets the address, and one that names it and finds its port taken an event", f.balances)
	t.step("an open connection survives a new port range and a restart of the agent", f.keepsConnections)
	t.step("gateways take over the address and every port", f.movesToGateways)
	t.step("the address leaves a failed holder while the manager and the API are down", f.failsOver)
	t.step("the control plane takes the address back", f.movesBack)

	t.step("a wipe leaves neither the address nor a rule", func() {
		l.muster("delete", "cluster", "shop", "--timeout", "2m")
		for _, host := range []string{"h1", "h2", "h3", "h4"} {
			l.awaitPhase(host, api.HostAvailable)
			if now := l.on(host, hostState+floatingState); now != pristine {
				t.Errorf("after its wipe %s has\n%s\nwhere a new host has\n%s", host, now, pristine)
			}
		}
	})
}

const floatingState = "; ip -o address show dev eth0 | wc -l; pidof gateway || true"

const nodePorts = "{from: 30080, to: 30089}"

func (f *front) change(gateways int, ports string) {
	f.t.Helper()
	f.apply(fmt.Sprintf(frontedCluster, gateways, ports), "--wait", "--timeout", "3m")
}

func (f *front) serves(from string, ports ...int) {
	f.t.Helper()
	for _, port := range ports {
		says(f.t, "I am web", func() result { return f.tryOn(from, fmt.Sprintf("curl -sSm 2 http://%s:%d", f.address, port)) })
	}
}

// holder waits until exactly one of some hosts has the address, and that is not the host called but.
func (f *front) holder(among []string, but string) (holder string) {
	f.t.Helper()
	eventually(f.t, "the address has one holder", func() error {
		holders := slices.DeleteFunc(slices.Clone(among), func(host string) bool { return f.on(host, "ip -o address show to "+f.address) == "" })
		if len(holders) != 1 || holders[0] == but {
			return fmt.Errorf("it is on %v", holders)
		}
		holder = holders[0]
		return nil
	})
	return holder
}

func (f *front) balances() {
	f.k.feed(frontedServices).kubectl("apply", "-f", "-")
	says(f.t, f.address+" Proxy", func() result {
		return f.k.tryKubectl("get", "service", "first", "-o", "jsonpath={.status.loadBalancer.ingress[0]['ip', 'ipMode']}")
	})
	f.serves(f.client, 80)
	f.serves(f.plane, 80)
	says(f.t, "I am web", func() result {
		return f.k.tryKubectl("exec", "web", "--", "timeout", "5", "wget", "-qO-", "http://"+f.address)
	})
	f.k.kubectl("patch", "service", "second", "-p", fmt.Sprintf(`{"spec": {"loadBalancerIP": %q}}`, f.address))
	says(f.t, "port 80/TCP is taken by Service default/first", func() result {
		return f.k.tryKubectl("get", "events", "--field-selector", "type=Warning,involvedObject.name=second")
	})
	known := f.k.kubectl("get", "nodes,endpointslices", "-o", "yaml") + f.muster("get", "host", f.plane, "-o", "yaml")
	if strings.Contains(known, f.address) {
		f.t.Errorf("%s is taken for a host's own:\n%s", f.address, known)
	}
}

func (f *front) keepsConnections() {
	echo := f.command(f.t.Context(), musterPath, "lab", "exec", f.client, "--", "busybox", "nc", f.address, "7000")
	echo.Stdin = nil
	in, inErr := echo.StdinPipe()
	out, outErr := echo.StdoutPipe()
	if err := errors.Join(inErr, outErr, echo.Start()); err != nil {
		f.t.Fatal(err)
	}
	defer func() { _, _, _ = in.Close(), echo.Process.Kill(), echo.Wait() }()
	echoes := func(word string) {
		f.t.Helper()
		heard := ""
		fmt.Fprintln(in, word)
		if _, err := fmt.Fscanln(out, &heard); heard != word {
			f.t.Fatalf("the connection answers %q to %q: %v", heard, word, err)
		}
	}
	echoes("before")
	process := f.on(f.plane, "pidof gateway")

	f.change(0, nodePorts)
	f.serves(f.client, 30080, 30081)
	f.on(f.plane, ": >/var/log/muster-agent.service.log; systemctl kill -s KILL muster-agent")
	says(f.t, `msg=done step="starting gateway"`, func() result { return f.tryOn(f.plane, "cat /var/log/muster-agent.service.log") })
	echoes("after")
	if now := f.on(f.plane, "pidof gateway"); now != process {
		f.t.Errorf("the gateway was process %s and is %s", process, now)
	}
}

func (f *front) movesToGateways() {
	f.change(2, nodePorts)
	eventually(f.t, "the control plane has stopped forwarding", func() error {
		return f.tryOn(f.plane, "! pidof gateway && ! nft list table inet muster-gateway").err()
	})
	gateways := f.hostsOf("shop", api.GatewaysGroup)
	f.holder(append(gateways, f.plane), f.plane)
	f.serves(f.client, 80, 30080, 30081)
	if nodes := f.k.kubectl("get", "nodes", "-o", "name"); nodes != "node/"+f.plane {
		f.t.Errorf("the nodes are %s", nodes)
	}
}

func (f *front) failsOver() {
	gateways := f.hostsOf("shop", api.GatewaysGroup)
	client := slices.DeleteFunc([]string{"h1", "h2", "h3", "h4"}, func(host string) bool { return host == f.plane || slices.Contains(gateways, host) })[0]
	f.muster("lab", "pause", "m1")
	f.on(f.plane, "kill -STOP $(pidof kube-apiserver)")
	for _, fault := range []struct{ begin, mend func(host string) }{
		{func(host string) { f.on(host, "kill -STOP $(pidof gateway)") }, func(host string) { f.on(host, "kill -CONT $(pidof gateway)") }},
		{func(host string) { f.muster("lab", "cut", host) }, func(host string) { f.muster("lab", "heal", host) }},
	} {
		old := f.holder(gateways, "")
		fault.begin(old)
		f.holder(gateways, old)
		f.serves(client, 80, 30080)
		fault.mend(old)
	}

	f.t.Log("a gateway that reboots meanwhile forwards what it last knew")
	last := f.holder(gateways, "")
	rebooted := gateways[1-slices.Index(gateways, last)]
	f.muster("lab", "kill", rebooted)
	f.muster("lab", "start", rebooted)
	f.muster("lab", "kill", last)
	f.serves(client, 80, 30080)

	f.muster("lab", "start", last)
	f.on(f.plane, "kill -CONT $(pidof kube-apiserver)")
	f.muster("lab", "resume", "m1")
	eventually(f.t, "the manager is back", func() error { return f.tryMuster("get", "hosts").err() })
	says(f.t, "ok", func() result { return f.k.tryKubectl("get", "--raw", "/readyz", "--request-timeout", "3s") })
}

func (f *front) movesBack() {
	gateways := f.hostsOf("shop", api.GatewaysGroup)
	f.change(0, nodePorts)
	for _, host := range gateways {
		f.awaitPhase(host, api.HostAvailable)
	}
	if holder := f.holder(append(gateways, f.plane), ""); holder != f.plane {
		f.t.Errorf("%s has the address", holder)
	}
	f.serves(f.client, 80, 30080, 30081)

	f.k.kubectl("delete", "service", "first")
	says(f.t, f.address, func() result { return f.k.tryKubectl("get", "service", "second") })
	f.serves(f.client, 80)
	says(f.t, "refused", func() result { return f.tryOn(f.client, "! busybox nc -w 2 "+f.address+" 7000 2>&1") })
}
