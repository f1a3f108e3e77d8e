package firewall

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testenv"
)

const (
	closedInput = `nft 'table inet site { set racks { type ipv4_addr; flags interval; elements = { 10.1.0.0/16 }; }
		chain admit { tcp dport 22 accept; }
		chain entry { type filter hook input priority 0; ct state vmap { established : accept, related : accept, invalid : drop }; iif lo accept; jump admit; reject; }; }'; `
	podsAdmitted = closedInput + `nft add rule inet site admit iifname '{ muster0, muster-vxlan }' accept; `
)

// story is a firewall, and what each of the two judgements finds in it: nothing, or these words.
type story struct{ rules, forwarding, local string }

// tell also follows the advice, after which all must pass.
func (c story) tell(t *testing.T, s *site) {
	s.host.Sh("%s", c.rules)
	forwarding, local := s.judge()
	advised := map[string]bool{}
	for _, each := range []struct {
		got  Finding
		want string
	}{{forwarding, c.forwarding}, {local, c.local}} {
		got, want := each.got, each.want
		if !strings.Contains(got.Found, want) || (got.Found == "") != (want == "") || got.Sure != strings.Contains(want, "drops") {
			t.Errorf("found %+v, want %q", got, want)
		}
		if len(got.Fix) > 1000 {
			t.Errorf("a manager would cut off this advice: %s", got.Fix)
		}
		if got.Fix != "" && !advised[got.Fix] {
			t.Log(got.Found, "\n", got.Fix)
			s.host.Sh("%s", strings.Split(got.Fix, "`")[1])
			advised[got.Fix] = true
		}
	}
	if forwarding, local = s.judge(); forwarding != (Finding{}) || local != (Finding{}) {
		t.Errorf("after the advice: %+v, %+v", forwarding, local)
	}
}

func TestFindingsAreWhatTheKernelDoesAndTheAdviceOpensTheWay(t *testing.T) {
	for name, c := range map[string]story{
		"no rules":        {rules: "true"},
		"only offenders":  {rules: "iptables -A INPUT -s 198.51.100.7 -j DROP; iptables -A INPUT -m mark --mark 4 -j DROP; iptables -A FORWARD -m conntrack --ctstate INVALID -j DROP"},
		"a dormant table": {rules: closedInput + "nft 'add table inet site { flags dormant; }'"},
		"Docker":          {rules: "iptables -P FORWARD DROP; iptables -A FORWARD -i docker0 -j ACCEPT", forwarding: "chain FORWARD of iptables drops node ports, pods' traffic"},
		"only the bridge let through": {
			rules:      "iptables -P FORWARD DROP; iptables -I FORWARD -i muster0 -j ACCEPT; iptables -I FORWARD -o muster0 -j ACCEPT",
			forwarding: "drops node ports, ports that lead to other nodes",
		},
		"legacy iptables that drops all": {
			rules:      "for chain in INPUT FORWARD OUTPUT; do iptables-legacy -P $chain DROP; done",
			forwarding: "chain FORWARD of iptables-legacy drops", local: "chain OUTPUT of iptables-legacy drops outgoing",
		},
		"nftables that drops all": {
			rules:      `for hook in input forward output; do nft "table ip filter { chain $hook { type filter hook $hook priority 0; policy drop; }; }"; done`,
			forwarding: "chain forward of nftables table ip filter drops", local: "chain input of nftables table ip filter drops",
		},
		"a chain that ends in a reject": {rules: closedInput, local: "chain entry of nftables table inet site drops 2379/tcp, 2380/tcp, 6443/tcp, 7448/tcp, 10250/tcp, 7446/udp, 7449/udp, 8472/udp, pods' DNS"},
		"all but the election's port": {
			rules: podsAdmitted + "nft 'add rule inet site admit tcp dport { 2379-2380, 6443, 7448, 10250 } accept; add rule inet site admit udp dport { 7449, 8472 } accept'", local: "site drops 7446/udp",
		},
		"open to the racks":            {rules: podsAdmitted + "nft add rule inet site admit ip saddr @racks accept"},
		"open to an office only":       {rules: podsAdmitted + "nft add rule inet site admit ip saddr 203.0.113.0/24 accept", local: "drops 2379/tcp"},
		"open to some neighbours":      {rules: podsAdmitted + "nft add rule inet site admit ip saddr 10.1.0.3 accept", local: "may drop 2379/tcp"},
		"loopback open by its address": {rules: "iptables -A INPUT -s 127.0.0.0/8 -j ACCEPT; iptables -A INPUT -i lo -j DROP"},
		"open by a mark":               {rules: podsAdmitted + "nft add rule inet site admit meta mark 4 accept", local: "may drop 2379/tcp"},
		"jumps, gotos and comments": {
			rules: `iptables -N rest; iptables -N inner; iptables -A INPUT -m state --state ESTABLISHED -j ACCEPT; iptables -A INPUT ! -i eth+ -j ACCEPT; iptables -A INPUT -j rest
				iptables -A rest -p udp -m comment --comment 'not -j ACCEPT' -g inner; iptables -A rest -p tcp -m multiport --dports 1:9999 -j ACCEPT; iptables -A rest -p udp -j ACCEPT
				iptables -A inner -p udp ! --dport 8472 -j ACCEPT; iptables -A INPUT -j REJECT`,
			local: "chain INPUT of iptables drops 10250/tcp, 8472/udp",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.tell(t, newSite(t))
		})
	}
}

func TestADropInTheSecondFamilyOnlyWarns(t *testing.T) {
	s := newSite(t)
	s.host.Sh("ip6tables -P FORWARD DROP")
	var rules Rules
	s.host.Must(func() (err error) { rules, err = Read(t.Context()); return err })
	six := netip.MustParsePrefix("fd00::2/64")
	if only, second, main := rules.Forwarding(uplink, []netip.Prefix{own}), rules.Forwarding(uplink, []netip.Prefix{own, six}), rules.Forwarding(uplink, []netip.Prefix{six}); only.Found != "" ||
		second.Sure || !strings.Contains(second.Fix, "ip6tables -I FORWARD") || !main.Sure {
		t.Errorf("without IPv6: %+v\nwith: %+v\nwith only that: %+v", only, second, main)
	}
}

// These write to /etc, so they are for a container or a virtual machine that is thrown away afterwards.
func TestRealFirewalls(t *testing.T) {
	if os.Getenv("MUSTER_THROWAWAY_HOST") == "" {
		t.Skip("set MUSTER_THROWAWAY_HOST=1 on a machine whose ufw and firewalld may be reconfigured")
	}
	t.Run("ufw", func(t *testing.T) {
		testenv.Need(t, "ufw")
		s := newSite(t)
		defer s.host.Sh("ufw --force reset")
		story{"ufw allow 22/tcp; ufw --force enable", "ufw drops", "ufw drops 2379/tcp"}.tell(t, s)
		story{rules: "ufw reload"}.tell(t, s)
		story{rules: "ufw default deny outgoing", local: "ufw drops outgoing"}.tell(t, s)
	})
	t.Run("firewalld", func(t *testing.T) {
		testenv.Need(t, "firewalld", "dbus-daemon")
		s := newSite(t)
		defer s.host.Sh("kill $(cat /run/firewalld.pid)")
		const start = `mkdir -p /run/dbus; dbus-daemon --system --fork || true; firewalld >/dev/null 2>&1
			timeout 120 sh -c 'until firewall-cmd --state; do sleep 1; done'`
		story{start, "firewalld drops pods' traffic", "firewalld drops 2379/tcp"}.tell(t, s)
	})
}
