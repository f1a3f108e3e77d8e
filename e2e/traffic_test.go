package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

// TestTraffic follows one cluster's Services, ingress and metrics on one segment. Each step builds on the last.
func TestTraffic(whole *testing.T) {
	t := newStory(whole)
	l := realLab(t, 3, "--racks", "1", "--release", releaseDir)
	l.needAddOns()
	pristine, here := l.on("h1", hostState+announcerState), l.thisMachine().As4()
	l.apply(fmt.Sprintf(`%s
---
{apiVersion: muster.dev/v1, kind: Pool, metadata: {name: more}, spec: {use: endpoints, ranges: [%d.%d.0.210-%[2]d.%[3]d.0.230, "fd77:%[2]d:%[3]d::100/120"]}}`, dualStack, here[0], here[1]))
	s := &flatSite{trafficSite: trafficSite{newLongLived(l, `controlPlane: {count: 1}, workers: [{name: general, count: 2}], ingress: {enabled: true},
		gateways: {count: 0, ports: [{from: 30080, to: 30084}, {from: 30085, scope: site}]}`)}}
	s.workers, s.client = l.hostsOf("shop", "general"), []string{l.thisMachine().String(), fmt.Sprintf("fd77:%d:%d::2", here[0], here[1])}
	s.shared, s.named = l.muster("get", "cluster", "shop", "-o", "jsonpath={.status.addresses[0]}"), netip.AddrFrom4([4]byte{here[0], here[1], 0, 225}).String()
	s.create(whoami + autoscaled)

	t.step("a Service that needs an address gets one, and one that cannot be honoured an event", s.grants)
	t.step("neither source ranges nor a scope can be got round through a node port", s.guardsNodePorts)
	t.step("the ingress routes by host and path, with TLS, gRPC, WebSockets and the client's address", s.routes)
	t.step("an App is reached by its host name, within its scope", s.routesToApps)
	t.step("kubectl top answers, and an autoscaler scales", s.scales)
	t.step("metrics-server gives way to the tenant's own chart", s.givesWay)
	t.step("Traefik is upgraded without a failed request", s.upgradesIngress)
	t.step("addresses and backends leave a dead host with the manager down, and none is reissued meanwhile", s.failsOver)
	t.step("a wipe leaves neither an address nor a rule", func() {
		l.muster("delete", "cluster", "shop", "--timeout", "3m")
		for _, host := range []string{"h1", "h2", "h3"} {
			l.awaitPhase(host, api.HostAvailable)
			if now := l.on(host, hostState+announcerState); now != pristine {
				t.Errorf("after its wipe %s has\n%s\nwhere a new host has\n%s", host, now, pristine)
			}
		}
		l.says(l.muster("check"), "ranges 0")
	})
}

const announcerState = "; ip -o address show dev eth0 | wc -l; pidof announcer program || true"

type flatSite struct {
	trafficSite
	workers []string
	// client is this machine's address in each family.
	client        []string
	shared, named string
}

func (s *flatSite) grants() {
	s.create(balancerOf("first", "", ""))
	if got := s.addressesOf("first"); got[0] != s.shared {
		s.t.Errorf("a plain Service has %v, and the shared address is %s", got, s.shared)
	}
	s.create(balancerOf("second", "", "") + balancerOf("local", "", localPolicy+bothStacks) + balancerOf("named", "", ", loadBalancerIP: "+s.named) +
		balancerOf("outside", "", ", loadBalancerIP: 192.0.2.1") + strings.Replace(balancerOf("sctp", ownAddress, ""), "port: 80,", "port: 80, protocol: SCTP,", 1))
	second, local, named := s.addressesOf("second"), s.addressesOf("local"), s.addressesOf("named")
	if all := slices.Concat([]string{s.shared}, second, local, named); named[0] != s.named || len(slices.Compact(slices.Sorted(slices.Values(all)))) != 5 {
		s.t.Fatalf("the addresses are %v", all)
	}
	s.answeredBy(second[0], s.workers...)
	s.answeredBy(s.named, s.workers...)
	for family, address := range local {
		if node, client := s.who(address); client != s.client[family] || node != s.holderOf(address, s.workers) {
			s.t.Errorf("at %s, %s sees the client %s", address, node, client)
		}
	}
	says(s.t, s.workers[0], func() result {
		return s.k.tryKubectl("exec", "daemonset/whoami", "--", "timeout", "5", "wget", "-qO-", urlOf(local[0], 80, whoamiPath))
	})
	if _, err := fetch(urlOf(s.named, 10256, "/livez"), "", time.Minute); err == nil || !strings.Contains(err.Error(), "refused") {
		s.t.Errorf("a port of the host, at a Service's address, gives %v", err)
	}
	s.warns("outside", "192.0.2.1 is not among the addresses")
	s.warns("sctp", "spec.ports[0].protocol is SCTP")
	if pending := s.k.kubectl("get", "service", "outside", "sctp"); strings.Count(pending, "<pending>") != 2 {
		s.t.Error(pending)
	}
	s.says(s.muster("check"), "ok")
}

// guardsNodePorts has the manager's machine as the client that is admitted, and this one as the stranger.
func (s *flatSite) guardsNodePorts() {
	friend := s.on("m1", "ip -o -4 address show dev eth0 | awk '{print $4}' | cut -d/ -f1")
	s.apply("{apiVersion: muster.dev/v1, kind: SiteConfig, metadata: {name: default}, spec: {siteRanges: [" + friend + "/32]}}")
	s.create(strings.Replace(balancerOf("guarded", ownAddress, ", loadBalancerSourceRanges: ["+friend+"/32]"), "port: 80,", "port: 80, nodePort: 30080,", 1) +
		`---
{apiVersion: v1, kind: Service, metadata: {name: ports}, spec: {type: NodePort, selector: {app: whoami},
  ports: [{name: site, port: 80, targetPort: 8080, nodePort: 30085}, {name: open, port: 81, targetPort: 8080, nodePort: 30081}]}}`)
	node := s.host(s.workers[0]).Status.Address
	for _, url := range []string{
		urlOf(s.addressesOf("guarded")[0], 80, whoamiPath), urlOf(node, 30080, whoamiPath), urlOf(s.shared, 30080, whoamiPath), urlOf(node, 30085, whoamiPath), urlOf(s.shared, 30085, whoamiPath),
	} {
		eventually(s.t, url+" admits the one client and not the other", func() error {
			if err := s.tryOn("m1", "curl -fsSm 2 "+url).err(); err != nil {
				return err
			}
			if words, err := fetch(url, "", time.Second); err == nil {
				return fmt.Errorf("the stranger gets %v", words)
			}
			return nil
		})
	}
	for _, address := range []string{node, s.shared} {
		eventually(s.t, "an open node port admits anyone", func() error {
			_, err := fetch(urlOf(address, 30081, whoamiPath), "", 3*time.Second)
			return err
		})
	}
}

func (s *flatSite) failsOver() {
	local, second := s.addressesOf("local"), s.addressesOf("second")[0]
	dead := s.holderOf(local[0], s.workers)
	alive := allBut(s.workers, dead)[0]
	// Kubernetes would take the pods out by itself in the end. Without its controllers only Muster can.
	plane := s.hostsOf("shop", api.ControlPlaneGroup)[0]
	s.on(plane, "kill -STOP $(pidof kube-controller-manager)")
	s.muster("lab", "pause", "m1")
	s.muster("lab", "cut", dead)
	for _, address := range append([]string{second, s.shared}, local...) {
		s.answeredBy(address, alive)
	}
	s.muster("lab", "resume", "m1")

	eventually(s.t, "the manager is back", func() error { return s.tryMuster("get", "hosts").err() })
	s.k.kubectl("delete", "service", "named")
	s.create(balancerOf("heir", "", ", loadBalancerIP: "+s.named))
	says(s.t, s.named+" cannot be given again while "+dead+" is silent", func() result { return s.condition(api.ClusterAddressesReturned) })
	s.warns("heir", "comes free once every host has confirmed")
	s.muster("lab", "heal", dead)
	s.on(plane, "kill -CONT $(pidof kube-controller-manager)")
	if got := s.addressesOf("heir"); got[0] != s.named {
		s.t.Errorf("it has %v", got)
	}
	s.answeredBy(s.named, s.workers...)
	s.holderOf(local[0], s.workers)

	s.t.Log("a host whose processes hang still answers pings")
	hung := allBut(s.workers, s.holderOf(second, append([]string{plane}, s.workers...)))[0]
	s.muster("lab", "pause", hung)
	s.on(plane, "kill -STOP $(pidof kube-controller-manager)")
	s.answeredBy(second, allBut(s.workers, hung)...)
	s.on(plane, "kill -CONT $(pidof kube-controller-manager)")
	s.muster("lab", "resume", hung)
}
