package podnet

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// leftByKubernetes has the shapes of what kube-proxy and the kubelet make.
const leftByKubernetes = `
	for f in ip ip6; do nft "table $f kube-proxy { chain nat-prerouting { counter; }; }"; done
	for i in iptables ip6tables; do
		$i -t mangle -N KUBE-IPTABLES-HINT
		for t in mangle nat filter; do $i -t $t -N KUBE-KUBELET-CANARY; done
	done
	iptables -N KUBE-FIREWALL; iptables -I INPUT -j KUBE-FIREWALL; iptables -I OUTPUT -j KUBE-FIREWALL
	iptables -A KUBE-FIREWALL ! -s 127.0.0.0/8 -d 127.0.0.0/8 -m comment --comment "block incoming localnet connections" -j DROP`

func TestRemoveLeavesTheHostAsItWas(t *testing.T) {
	s := newSite(t)
	h, far := s.host(1, families...), s.host(2, families...)
	h.Sh(`ip route add 10.9.0.0/16 via 10.77.1.1; ip rule add from 10.9.0.0/16 lookup 9; ip addr add 192.0.2.1/32 dev lo
		nft 'table inet site { chain in { type filter hook input priority 0; ct state invalid drop; }; }'`)
	// Forwarding stays on, and with it the kernel's anycast routes.
	h.Sh("echo 1 >/proc/sys/net/ipv6/conf/all/forwarding")
	h.serve(ssh)
	far.reaches(h, h.address(ipv6), ssh)
	before := h.state()

	cluster(families, h, s.host(1, families...), far)
	h.Sh(leftByKubernetes)
	web := h.pod("web", 80)
	for _, f := range families {
		far.reaches(web, h.address(f), 80)
	}
	for range 2 {
		h.Must(h.dirs.remove)
		if diff := cmp.Diff(before, h.state()); diff != "" {
			t.Errorf("the host has changed:\n%s", diff)
		}
	}
	if _, err := os.Stat(h.dirs.data); err == nil {
		t.Error("the record of pods' addresses is still there")
	}
	if flows := h.Sh("conntrack -L; conntrack -L -f ipv6"); strings.Contains(flows, "dport=80 ") || !strings.Contains(flows, "dport=22 ") {
		t.Errorf("want the pod's connections forgotten and SSH's kept:\n%s", flows)
	}
}

func TestRemoveSparesAnotherRuntimesHostPorts(t *testing.T) {
	h := newSite(t).host(1, ipv4)
	cluster(onlyIPv4, h)
	h.pod("web", 80)
	h.Sh(`iptables -t nat -N CNI-DN-other
		iptables -t nat -A CNI-HOSTPORT-DNAT -p tcp --dport 81 -m comment --comment 'dnat name: "podman" id: "1"' -j CNI-DN-other`)
	h.Must(h.dirs.remove)
	rules := h.Sh("iptables -t nat -S")
	if strings.Count(rules, "-N CNI-DN-") != 1 || !strings.Contains(rules, "-j CNI-DN-other") || !strings.Contains(rules, "-A PREROUTING") {
		t.Errorf("want the other runtime's rules, and only those:\n%s", rules)
	}
}

func TestRemoveFailsIfSomethingStays(t *testing.T) {
	h := newSite(t).host(1, ipv4)
	cluster(onlyIPv4, h)
	h.Sh("iptables -N KUBE-FIREWALL; nft add rule ip filter KUBE-FIREWALL ct state new numgen inc mod 2 0 drop")
	if err := h.Inside(h.dirs.remove); err == nil {
		t.Errorf("no error, with this left:\n%s", h.state())
	}
}

func TestProxyRulesMissing(t *testing.T) {
	h := newSite(t).host(1, families...)
	plan(families, h)
	for _, c := range []struct {
		change string
		want   bool
	}{{"true", true}, {leftByKubernetes, false}, {"nft flush table ip6 kube-proxy", true}} {
		h.Sh("%s", c.change)
		h.Must(func() error {
			if got := ProxyRulesMissing(h.plan); got != c.want {
				t.Errorf("after %s: %v", c.change, got)
			}
			return nil
		})
	}
}
