package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func TestPinsSpareTheRouterAndTheSharedPool(t *testing.T) {
	l := realLab(t, 2, "--racks", "2", "--routed")
	var router string
	eventually(t, "h1 reports its router and its manager", func() error {
		network := l.host("h1").Status.Network
		if len(network.Routers) == 0 || len(network.Managers) == 0 {
			return fmt.Errorf("it has %+v", network)
		}
		router = network.Routers[0]
		return nil
	})
	l.says(l.on("h1", "ip route show default"), "via "+router+" ")
	l.apply("{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {maxHosts: 1}}")
	l.apply("{apiVersion: muster.dev/v1, kind: Pool, metadata: {name: shared}, spec: {use: pods, ranges: [100.64.0.0/10]}}")
	pin := func(namespace, network string, words ...string) {
		t.Helper()
		l.refused(l.feed(clusterOf("greedy", "controlPlane: {count: 1}, network: {"+network+"}")).tryMuster("apply", "-f", "-", "-n", namespace, "--wait"), 1, words...)
	}
	pin("shop", "podCIDRs: [100.64.0.0/10]", "larger than the /16")
	pin("shop", "endpoint: {address: "+router+"}", "none of the Pools")
	pin("default", "endpoint: {address: "+router+"}", "is the address of a router")
	l.muster("check")
}

func TestACausesCommandActsOnItsOwnCluster(t *testing.T) {
	l := simulatedLab(t, 2)
	for _, namespace := range []string{"default", "acme"} {
		l.apply(clusterOf("web", "controlPlane: {count: 1}"), "-n", namespace, "--wait")
		l.muster("pause", "web", "-n", namespace)
	}
	var command []string
	eventually(t, "acme/web says how to go on", func() error {
		described := l.muster("describe", "cluster", "web", "-n", "acme")
		if command = regexp.MustCompile("`muster (resume [^`]*)`").FindStringSubmatch(described); command == nil {
			return fmt.Errorf("it says %s", described)
		}
		return nil
	})
	l.muster(strings.Fields(command[1])...)
	if paused := l.muster("get", "clusters", "-A", "-o", "jsonpath={.items[?(@.spec.paused)].metadata.namespace}"); paused != "default" {
		t.Errorf("after `muster %s`, the paused clusters are in %q", command[1], paused)
	}
}
