package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

func TestGatewaysAreRepairedAndAnOutageIsNot(whole *testing.T) {
	t := newStory(whole)
	onlyInSoak(t)
	const spec = `controlPlane: {count: 1}, workers: [{name: general, count: 3, repair: {mode: replace, after: 20s}}],
		gateways: {count: 2, repair: {mode: %s, after: 1s}}, extraArgs: {controllerManager: {node-monitor-grace-period: 25s}}`
	c := newLongLived(realLab(t, 8, "--racks", "1"), fmt.Sprintf(spec, api.RepairReboot))
	read := c.appReader()
	answers := func() { eventually(t, "the app answers", func() error { return read(t.Context(), 0) }) }
	address := &front{lab: c.lab, address: c.muster("get", "cluster", "shop", "-o", "jsonpath={.status.addresses[0]}")}

	workers := c.hostsOf("shop", "general")
	t.step("repair halts while a whole group is cut off", func() {
		for _, host := range workers {
			c.muster("lab", "cut", host)
		}
		says(t, "3 of the 3 hosts of group general", func() result { return c.condition(api.ClusterRepaired) })
		eventually(t, "no worker's Node is Ready", func() error {
			return same(fmt.Sprint(must(c.client.Clusters(metav1.NamespaceDefault).Get(t.Context(), "shop", metav1.GetOptions{})).Status.Groups[1].Ready), "0")
		})
		// The group's repair.after must pass in real time, with room to spare.
		time.Sleep(30 * time.Second)
		c.says(c.condition(api.ClusterRepaired).stdout, api.ReasonRepairHalted)
		c.ok(same(fmt.Sprint(c.hostsOf("shop", "general")), fmt.Sprint(workers)))
		for _, host := range workers {
			c.ok(same(string(c.host(host).Status.Power), string(api.PowerOn)))
		}
	})
	t.step("when the outage ends, only the host that stays away is replaced", func() {
		c.muster("lab", "heal", workers[0])
		c.muster("lab", "heal", workers[1])
		c.awaitPhase(workers[2], api.HostQuarantined)
		c.rollOut()
		if now := allBut(c.hostsOf("shop", "general"), workers[2]); len(now) != 3 || !slices.Contains(now, workers[0]) || !slices.Contains(now, workers[1]) {
			t.Errorf("the workers were %v, and are %v", workers, now)
		}
		answers()
	})

	t.step("a dead gateway is rebooted, and the other serves meanwhile", func() {
		dead := address.holder(c.hostsOf("shop", api.GatewaysGroup), "")
		c.muster("lab", "kill", dead)
		answers()
		says(t, "host "+dead+" is dead, so Muster will reboot it", func() result { return c.tryMuster("get", "events") })
		c.awaitConnected(dead, true)
	})
	var survivor string
	t.step("a dead gateway is replaced by one that can hold the address", func() {
		c = newLongLived(c.lab, fmt.Sprintf(spec, api.RepairReplace))
		first := c.hostsOf("shop", api.GatewaysGroup)
		dead := address.holder(first, "")
		c.muster("lab", "kill", dead)
		answers()
		c.awaitPhase(dead, api.HostQuarantined)
		c.rollOut()
		survivor = allBut(first, dead)[0]
		successor := allBut(c.hostsOf("shop", api.GatewaysGroup), survivor)
		c.muster("lab", "start", dead)
		c.awaitPhase(dead, api.HostAvailable)
		c.muster("lab", "kill", survivor)
		address.holder(successor, "")
		answers()
		c.k.kubectl("get", "nodes")
	})
	t.step("a fourth repair waits for the hour to pass", func() {
		says(t, "has had its 3 repairs of an hour", func() result { return c.condition(api.ClusterRepaired) })
		c.muster("lab", "start", survivor)
		c.rollOut()
		if now := c.hostsOf("shop", api.GatewaysGroup); !slices.Contains(now, survivor) {
			t.Errorf("%s has been replaced: the gateways are %v", survivor, now)
		}
		c.muster("check")
	})
}
