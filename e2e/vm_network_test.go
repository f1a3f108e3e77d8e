package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lab/fabric"
)

// TestVMNetwork has a machine of its own, since the firewalls and NetworkManager leave files behind that no wipe is to remove.
func TestVMNetwork(whole *testing.T) {
	t := newStory(whole)
	v := newVMLab(t, 1)

	t.step("a host behind firewalld is claimed only once the advice is followed", func() {
		v.on(vm, "systemctl start firewalld")
		advice := v.awaitAdvice("firewalld drops")
		v.apply(`{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: mixed}, spec: {controlPlane: {count: 1},
			workers: [{name: general, count: 1, selector: {matchLabels: {lab: vm}}}]}}`)
		says(t, "failing a check: "+vm, func() result { return v.tryMuster("describe", "cluster", "mixed") })
		v.follow(advice)
		v.awaitPhase(vm, api.HostClaimed)
		says(t, "True", func() result {
			return v.tryMuster("get", "cluster", "mixed", "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
		})
		v.k = v.tenant("mixed")
		v.far, v.near = v.startWebPod("h1", "far", 0), v.startWebPod(vm, "near", 8081)
		v.worksWithItsHostPort()
		v.changeFirewall("firewall-cmd --reload")
		v.worksWithItsHostPort()
		v.on(vm, "systemctl stop firewalld")
	})
	t.step("a restart of nftables is repaired, and its cause logged", v.survivesNftables)
	t.step("networkd leaves the routes alone", v.survivesNetworkd)
	t.step("NetworkManager takes the uplink, and leaves the other links alone", v.survivesNetworkManager)
	t.step("ufw fails the check until the advice is followed", v.survivesUFW)
}

// worksWithItsHostPort needs the near pod to have the host port 8081.
func (v *vmLab) worksWithItsHostPort() {
	v.t.Helper()
	v.works()
	v.vantage("h1").fetches(v.host(vm).Status.Address+":8081", v.near.name)
}

var advised = regexp.MustCompile("fix: Run `([^`]+)`")

// awaitAdvice returns the commands that `host check` gives once it fails with a finding.
func (v *vmLab) awaitAdvice(finding string) (commands []string) {
	v.t.Helper()
	eventually(v.t, "the check finds that "+finding, func() error {
		r := v.tryMuster("host", "check", vm)
		if r.status != 1 || !regexp.MustCompile(`failed +`+finding).MatchString(r.stdout) {
			return fmt.Errorf("%s", r)
		}
		for _, found := range advised.FindAllStringSubmatch(r.stdout, -1) {
			commands = append(commands, found[1])
		}
		return nil
	})
	return commands
}

// changeFirewall bears with an emulated firewalld, whose reload may outlast the 25 s for which its client waits.
func (v *vmLab) changeFirewall(commands string) {
	v.t.Helper()
	if r := v.tryOn(vm, commands); !strings.Contains(r.String(), "Did not receive a reply") {
		v.must(r)
		return
	}
	eventually(v.t, "firewalld has reloaded", func() error { return v.tryOn(vm, "firewall-cmd --state").err() })
}

func (v *vmLab) follow(advice []string) {
	v.t.Helper()
	for _, commands := range advice {
		v.changeFirewall(commands)
	}
	eventually(v.t, "the checks pass", func() error { return v.tryMuster("host", "check", vm).err() })
}

func (v *vmLab) agentLogs(words string) {
	v.t.Helper()
	says(v.t, words, func() result { return v.tryOn(vm, "journalctl --boot --unit muster-agent --output cat") })
}

func (v *vmLab) survivesNftables() {
	nodePort, began := v.host(vm).Status.Address+":"+v.near.service(".spec.ports[0].nodePort"), time.Now()
	v.on(vm, "systemctl restart nftables")
	v.vantage("h1").fetches(nodePort, v.near.name)
	v.t.Logf("the node port was back after %s", time.Since(began))
	v.worksWithItsHostPort()
	v.agentLogs("removed the nftables tables")
	v.agentLogs("restarting kube-proxy")
}

func (v *vmLab) survivesNetworkd() {
	// A stopped agent cannot hide a removal by repairing it.
	const routes = "ip route show table all proto 109"
	v.on(vm, "systemctl stop muster-agent")
	before := v.on(vm, routes)
	v.on(vm, "systemctl restart systemd-networkd; /usr/lib/systemd/systemd-networkd-wait-online --any")
	if after := v.on(vm, routes); after != before || before == "" {
		v.t.Errorf("the routes were\n%s\nand are\n%s", before, after)
	}
	v.on(vm, "systemctl start muster-agent")
	v.worksWithItsHostPort()
}

func (v *vmLab) survivesNetworkManager() {
	// It takes the uplink over from networkd, and leaves the link of `lab exec` alone.
	v.on(vm, fmt.Sprintf(`printf '[main]\nno-auto-default=*\ndns=none\n[keyfile]\nunmanaged-devices=mac:%s\n' >/run/NetworkManager/conf.d/test.conf
		set -- $(ip -4 route show default)
		systemctl stop systemd-networkd.socket systemd-networkd; systemctl start NetworkManager
		nmcli connection add type ethernet con-name uplink ifname $5 ip4 %s gw4 $3 ipv6.method ignore; nmcli connection up uplink`,
		fabric.ServiceMAC, v.host(vm).Status.Addresses[0]))
	says(v.t, "unmanaged", func() result { return v.tryOn(vm, "nmcli --get-values GENERAL.STATE device show muster0") })
	v.worksWithItsHostPort()
	v.on(vm, "systemctl restart NetworkManager; nm-online --wait-for-startup; nmcli connection up uplink")
	v.near = v.startWebPod(vm, "near", 8081)
	v.worksWithItsHostPort()
}

func (v *vmLab) survivesUFW() {
	v.on(vm, "ufw allow 22/tcp; ufw --force enable")
	v.vantage("h1").findsShut(v.host(vm).Status.Address, "10250")
	v.follow(v.awaitAdvice("ufw drops"))
	v.worksWithItsHostPort()
	v.on(vm, "ufw reload")
	v.worksWithItsHostPort()
	v.on(vm, "ufw --force disable")
}
