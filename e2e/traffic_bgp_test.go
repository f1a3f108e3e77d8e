package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

// TestBGP follows a cluster with a host in each of three racks, whose router is BIRD. Each step builds on the last.
func TestBGP(whole *testing.T) {
	t := newStory(whole)
	testenv.Need(t, "/usr/sbin/bird")
	l := realLab(t, 3, "--routed")
	l.apply(dualStack + "\n---\n" + l.routedPool())
	s := &routedSite{trafficSite: trafficSite{newLongLived(l, "controlPlane: {count: 3, spread: {key: rack}}, metrics: none")}, hosts: []string{"h1", "h2", "h3"}}
	s.shared = l.muster("get", "cluster", "shop", "-o", "jsonpath={.status.addresses[0]}")
	s.create(whoami + balancerOf("shared", "", ""))
	s.addressesOf("shared")
	s.create(balancerOf("own", ownAddress, "") + balancerOf("local", "", localPolicy+bothStacks))
	s.own, s.local = s.addressesOf("own")[0], s.addressesOf("local")

	t.step("every host announces every address, and traffic is spread", s.spreads)
	t.step("the API and the app outlive a rack with the manager down", s.losesARack)
	t.step("a drain withdraws, and a restart of the agent does not", s.drains)
	t.step("the printed filter keeps a host to its cluster's addresses", s.filters)
	t.step("a session that is down says why, and takes a password and communities", s.signs)
	t.step("the router keeps the routes of a speaker that crashes", s.restartsGracefully)
	t.step("a wipe withdraws, graceful restart or not", func() {
		l.refused(l.tryMuster("delete", "siteconfig", "default"), 1, "default/shop")
		l.muster("delete", "cluster", "shop", "--timeout", "3m")
		if routes := l.must(l.birdc("show route")); strings.Contains(routes, "unicast") {
			t.Error(routes)
		}
	})
}

type routedSite struct {
	trafficSite
	hosts       []string
	shared, own string
	local       []string
}

func (s *routedSite) all() []string { return append([]string{s.shared, s.own}, s.local...) }

func (s *routedSite) spreads() {
	for _, address := range s.all() {
		s.announcedBy(address, s.hosts...)
		s.answeredBy(address, s.hosts...)
	}
	for _, address := range s.local {
		if _, client := s.who(address); !strings.HasSuffix(client, ".0.2") && !strings.HasSuffix(client, "::2") {
			s.t.Errorf("at %s a pod sees the client %s", address, client)
		}
	}
	says(s.t, "true true Up Up", func() result {
		return s.tryMuster("get", "host", "h1", "-o", "jsonpath={.status.bgp[*].established} {.status.bgp[*].bfd}")
	})
	says(s.t, "Ready ", func() result { return s.condition(api.ClusterAnnounced) })
}

func (s *routedSite) losesARack() {
	s.muster("lab", "pause", "m1")
	s.muster("lab", "cut", "h3")
	for _, address := range s.all() {
		s.announcedBy(address, "h1", "h2")
		s.answeredBy(address, "h1", "h2")
	}
	eventually(s.t, "the API takes writes", func() error {
		return s.k.tryKubectl("label", "namespace", "default", "survived=yes", "--overwrite", "--request-timeout", "5s").err()
	})
	s.muster("lab", "heal", "h3")
	s.muster("lab", "resume", "m1")
	s.announcedBy(s.own, s.hosts...)
	says(s.t, "Ready ", func() result { return s.condition(api.ClusterAnnounced) })
}

func (s *routedSite) drains() {
	const log = "/var/lib/muster/agent/node/logs/announcer.log"
	state := "pidof announcer; grep -c withdrawn " + log + " || true"
	before := s.on("h1", state)
	s.on("h1", ": >/var/log/muster-agent.service.log; systemctl kill -s KILL muster-agent")
	says(s.t, `msg=done step="starting announcer"`, func() result { return s.tryOn("h1", "cat /var/log/muster-agent.service.log") })
	if after := s.on("h1", state); after != before {
		s.t.Errorf("its process and its withdrawals were %q, and are %q", before, after)
	}

	s.k.kubectl("run", "lodger", "--image", "localhost/busybox:lab", "--overrides", `{"spec": {"nodeName": "h2"}}`, "--", "sh", "-c", "trap exit TERM; sleep 100000 & wait")
	s.muster("host", "drain", "h2")
	s.k.kubectl("wait", "--for=delete", "pod/lodger", "--timeout", "4m")
	if routes := s.must(s.birdc("show route")); strings.Contains(routes, "[h2_") {
		s.t.Errorf("its pod has gone, and the router has\n%s", routes)
	}
	s.muster("host", "uncordon", "h2")
	s.announcedBy(s.own, s.hosts...)
}

func (s *routedSite) reconfigure(file string, edit func(string) string) {
	path := filepath.Join(s.dir, "data", "router", file)
	old, err := os.ReadFile(path)
	s.ok(err)
	s.ok(os.WriteFile(path, []byte(edit(string(old))), 0o644))
	s.says(s.must(s.birdc("configure")), "Reconfigur")
}

func (s *routedSite) filters() {
	filter := s.muster("bgp", "filter")
	s.reconfigure("filter.conf", func(string) string { return filter })
	s.create(balancerOf("later", ownAddress, ""))
	later := s.addressesOf("later")[0]
	says(s.t, "announced address="+later, func() result { return s.tryMuster("host", "logs", "h1", "announcer") })
	for _, address := range s.all() {
		s.announcedBy(address, s.hosts...)
	}
	s.announcedBy(later)
	s.reconfigure("filter.conf", func(string) string { return s.muster("bgp", "filter") })
	s.announcedBy(later, s.hosts...)
}

func (s *routedSite) setFirstPeer(fields string) {
	router := s.muster("get", "siteconfig", "default", "-o", "jsonpath={.spec.bgp.peers[0].address}")
	s.kubectl("patch", "siteconfig", "default", "--type", "json", "-p",
		fmt.Sprintf(`[{"op": "replace", "path": "/spec/bgp/peers/0", "value": {"hostSelector": {"matchLabels": {"rack": "r1"}}, "address": %q, %s}}]`, router, fields))
}

func (s *routedSite) signs() {
	const password, signed = "open sesame", `"asn": 64500, "gracefulRestart": true, "passwordRef": {"namespace": "default", "name": "bgp"}`
	s.setFirstPeer(`"asn": 64999`)
	says(s.t, "the session of h1 with", func() result { return s.condition(api.ClusterAnnounced) })
	says(s.t, "another autonomous system than the peer's asn", func() result { return s.tryMuster("describe", "host", "h1") })

	s.kubectl("create", "secret", "generic", "bgp", "--from-file", "password="+s.save(password+"\n"))
	s.setFirstPeer(signed)
	says(s.t, "has another password or none", func() result { return s.condition(api.ClusterAnnounced) })
	s.reconfigure("bird.conf", func(old string) string {
		return strings.Replace(old, "h1_v4 from hosts {", `h1_v4 from hosts { password "`+password+`"; bfd off;`, 1)
	})
	s.announcedBy(s.own, s.hosts...)
	s.setFirstPeer(signed + `, "communities": ["64512:100", "64512:1:2"]`)
	says(s.t, "(64512,100)", func() result { return s.birdc("show route protocol h1_v4 all") })
	s.says(s.must(s.birdc("show route protocol h1_v4 all")), "(64512, 1, 2)")
	if shown := s.muster("get", "hosts,clusters,events", "-o", "yaml") + s.muster("host", "logs", "h1", "announcer"); strings.Contains(shown, password) {
		s.t.Error("the password shows")
	}
}

func (s *routedSite) restartsGracefully() {
	// The agent would start another at once.
	s.on("h1", "kill -STOP $(pidof muster); kill -KILL $(pidof announcer)")
	says(s.t, "Neighbor graceful restart active", func() result { return s.birdc("show protocols all h1_v4") })
	s.says(s.must(s.birdc("show route protocol h1_v4")), s.own)
	s.on("h1", "kill -CONT $(pidof muster)")
	says(s.t, "Established", func() result { return s.birdc("show protocols h1_v4") })
	s.answeredBy(s.own, s.hosts...)
}
