package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

// The lab's odd hosts are in one rack, and its even ones in the other.
var networkTenants = map[string][]string{"shop": {"h1", "h2"}, "blog": {"h3"}, "six": {"h4", "h5"}}

const networkClusters = `
apiVersion: muster.dev/v1
kind: Cluster
metadata: {name: shop}
spec:
  controlPlane: {count: 1, selector: {matchLabels: {part: shop-0}}}
  workers: [{name: workers, count: 1, selector: {matchLabels: {part: shop-1}}}]
  network: {podCIDRs: [10.244.0.0/16, "fd44::/48"], serviceCIDRs: [10.96.0.0/16, "fd96::/108"]}
---
apiVersion: muster.dev/v1
kind: Cluster
metadata: {name: blog}
spec:
  controlPlane: {count: 1, selector: {matchLabels: {part: blog-0}}}
---
apiVersion: muster.dev/v1
kind: Cluster
metadata: {name: six}
spec:
  controlPlane: {count: 1, selector: {matchLabels: {part: six-0}}}
  workers: [{name: workers, count: 1, selector: {matchLabels: {part: six-1}}}]
  network: {podCIDRs: ["fd46::/48"], serviceCIDRs: ["fd97::/108"]}
`

const onlyFrontMayReachBack = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: back}
spec:
  podSelector: {matchLabels: {app: back}}
  ingress: [{from: [{podSelector: {matchLabels: {app: front}}}], ports: [{port: http}]}]
`

// TestNetwork shares one lab among its steps, since starting clusters takes most of the time.
func TestNetwork(whole *testing.T) {
	t := newStory(whole)
	l := realLab(t, 5, "--racks", "2", "--routed")
	for name, hosts := range networkTenants {
		for i, host := range hosts {
			l.kubectl("label", "host", host, fmt.Sprintf("part=%s-%d", name, i))
		}
	}
	l.on("h3", usedBefore)
	shared := l.on("h3", sharedState)
	l.apply(networkClusters, "--wait")
	shop, blog, six := l.tenant("shop"), l.tenant("blog"), l.tenant("six")
	shop.createEventually(webPodOn("h1", "front", 8000) + webPodOn("h2", "back", 0) + webPodOn("h2", "side", 0))
	blog.createEventually(webPodOn("h3", "posts", 0))
	six.createEventually(webPodOn("h4", "left", 0) + webPodOn("h5", "right", 0))
	front, back, side := shop.awaitWebPod("front"), shop.awaitWebPod("back"), shop.awaitWebPod("side")
	h1 := l.host("h1").Status.Address
	expectPolicyHolds := func() {
		for _, address := range back.addresses {
			side.vantage().prints(dial(address, "8080"), "shut")
			front.vantage().fetches(net.JoinHostPort(address, "8080"), "back")
		}
	}

	t.step("dual-stack pods talk across racks", func() {
		if len(front.addresses) != 2 {
			t.Fatalf("the pod has the addresses %v, want one of each family", front.addresses)
		}
		expectPodsTalk(front, back)
		l.vantage("h2").fetches(h1+":8000", "front")
	})

	t.step("IPv6-only pods talk across racks", func() {
		left := six.awaitWebPod("left")
		if len(left.addresses) != 1 || !strings.HasPrefix(left.addresses[0], "fd46:") {
			t.Fatalf("the pod has the addresses %v, want one of IPv6", left.addresses)
		}
		expectPodsTalk(six.awaitWebPod("right"), left)
	})

	t.step("two tenants with one range in one rack are kept apart", func() {
		posts := blog.awaitWebPod("posts")
		if !strings.HasPrefix(posts.addresses[0], "10.244.") || !strings.HasPrefix(side.addresses[0], "10.244.") {
			t.Fatalf("the tenants' pods have %v and %v, want one range", posts.addresses, side.addresses)
		}
		h3 := l.host("h3").Status.Address
		posts.vantage().prints(dial(h3, "10250"), "open")
		posts.vantage().findsShut(h3, "2379")
		for _, stranger := range []vantage{l.vantage("h1"), front.vantage()} {
			stranger.fetches(h3+":"+posts.service(".spec.ports[0].nodePort"), "posts")
			stranger.findsShut(h3, "2379", "2380", "10250")
		}
		// These routes may hide one of h1's own pods, so they stay no longer than needed.
		l.on("h1", fmt.Sprintf("ip route add %s via %s; ip route add %s via %[2]s", posts.addresses[0], h3, posts.service(".spec.clusterIP")))
		l.vantage("h1").findsShut(posts.addresses[0], "8080")
		l.vantage("h1").findsShut(posts.service(".spec.clusterIP"), "80")
		l.on("h1", fmt.Sprintf("ip route del %s; ip route del %s", posts.addresses[0], posts.service(".spec.clusterIP")))
	})

	t.step("a NetworkPolicy admits only what it names", func() {
		side.vantage().fetches("back", "back")
		shop.createEventually(onlyFrontMayReachBack)
		expectPolicyHolds()
	})

	t.step("a wipe puts back the kernel's settings, and an earlier cluster's network", func() {
		l.on("h3", "grep -q 10 /proc/sys/kernel/panic")
		l.muster("delete", "cluster", "blog")
		l.awaitPhase("h3", api.HostAvailable)
		l.sharesAgain("h3", shared)
	})

	t.step("flushed rules and routes come back with the manager down", func() {
		l.muster("lab", "kill", "m1")
		for _, host := range networkTenants["shop"] {
			l.on(host, "nft flush ruleset; ip link del muster-vxlan; ip route flush proto 109; ip -6 route flush proto 109")
		}
		expectPodsTalk(front, side)
		expectPolicyHolds()
		l.vantage("h3").fetches(h1+":8000", "front")
		l.vantage("h3").findsShut(h1, "2379", "10250")
		says(t, "removed the nftables tables", func() result { return l.tryOn("h1", "cat /var/log/muster-agent.service.log") })
	})
}

// expectPodsTalk checks, in each family, the direct way, the largest packet, the Service, and then names.
func expectPodsTalk(client, server webPod) {
	client.cluster.t.Helper()
	from := client.vantage()
	services := strings.Fields(server.service(".spec.clusterIPs[*]"))
	for i, address := range server.addresses {
		from.fetches(net.JoinHostPort(address, "8080")+"/cgi-bin/client", client.addresses[i])
		headers := 28
		if strings.Contains(address, ":") {
			headers = 48
		}
		from.prints(fmt.Sprintf("ping -c 1 -W 3 -s $(($(cat /sys/class/net/eth0/mtu) - %d)) %s", headers, address), "1 packets received")
		from.fetches(net.JoinHostPort(services[i], "80"), server.name)
		from.prints("nslookup "+server.name+".default.svc.cluster.local", services[i])
	}
	from.fetches(server.name, server.name)
	from.prints(dial("kubernetes.default", "443"), "open")
}
