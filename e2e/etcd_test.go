package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

const etcdDataDir = "/var/lib/muster/agent/node/etcd"

// readdress moves a machine within its subnet, and returns its new address once that has been noticed.
func (c *longLived) readdress(host string) netip.Addr {
	c.t.Helper()
	old := netip.MustParsePrefix(c.host(host).Status.Addresses[0])
	octets := old.Addr().As4()
	octets[3] += 40
	next := netip.PrefixFrom(netip.AddrFrom4(octets), old.Bits())
	// The routes go with the address. A new agent need not wait for its old stream to time out.
	c.on(host, fmt.Sprintf("router=$(ip route show default); ip addr del %s dev eth0; ip addr add %s dev eth0; [ -z \"$router\" ] || ip route replace $router; "+
		"systemctl kill -s KILL muster-agent", old, next))
	eventually(c.t, host+" has lost its address", func() error {
		if found := c.host(host); !record.HasLostAddress(found) {
			return fmt.Errorf("it is at %+v", found.Status.Progress)
		}
		return nil
	})
	return next.Addr()
}

func (c *longLived) nodeIsAt(node string, address netip.Addr) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("the Node ", node, " is at ", address), func() error {
		return same(c.k.tryKubectl("get", "node", node, "-o", `jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`).stdout, address.String())
	})
}

func (c *longLived) conditionSays(kind, words string) {
	c.t.Helper()
	says(c.t, words, func() result { return c.condition(kind) })
}

// fillEtcd writes until the alarm is reported.
func (c *longLived) fillEtcd() {
	c.t.Helper()
	var junk strings.Builder
	for junk.Len() < 900<<10 {
		junk.WriteString(rand.Text())
	}
	file := c.save(junk.String())
	eventually(c.t, "etcd is full", func() error {
		for range 100 {
			if c.k.tryKubectl("create", "configmap", "junk-"+strings.ToLower(rand.Text()), "--from-file", "junk="+file).err() != nil {
				break
			}
		}
		if ready := c.condition(api.ClusterReady).stdout; !strings.Contains(ready, api.ReasonEtcdFull) {
			return errors.New(ready)
		}
		return nil
	})
}

func (c *longLived) takesWrites() {
	c.t.Helper()
	eventually(c.t, "the cluster takes writes", func() error {
		return c.k.tryKubectl("create", "serviceaccount", "probe-"+strings.ToLower(rand.Text()), "--request-timeout", "10s").err()
	})
}

func TestAFullEtcdRecovers(whole *testing.T) {
	onlyInSoak(whole)
	t := newStory(whole)
	const spec = `controlPlane: {count: 3}, extraArgs: {etcd: {quota-backend-bytes: "%d"}}`
	c := newLongLived(realLab(t, 3, "--racks", "1"), fmt.Sprintf(spec, 30_000_000))

	t.step("deleting is enough", func() {
		c.fillEtcd()
		eventually(t, "the junk is deleted", func() error { return c.k.tryKubectl("delete", "configmaps", "--all", "--wait=false").err() })
		c.takesWrites()
		c.conditionSays(api.ClusterEtcdHasRoom, "less than 70%")
	})

	t.step("so is a larger quota", func() {
		c.fillEtcd()
		c.apply("{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {" + fmt.Sprintf(spec, 1<<30) + "}}")
		c.rollOut()
		c.takesWrites()
		c.conditionSays(api.ClusterEtcdHasRoom, "of 1024 MiB")
	})
}

func TestHostsRejoinInPlace(whole *testing.T) {
	onlyInSoak(whole)
	t := newStory(whole)
	c := newLongLived(realLab(t, 4, "--racks", "1"), "controlPlane: {count: 3}, workers: [{name: general, count: 1}]")
	c.k.kubectl("create", "secret", "generic", "early", "--from-literal", "a=b")

	t.step("a member that has lost its data rejoins unasked", func() {
		c.muster("lab", "kill", "h1")
		c.ok(os.RemoveAll(c.disk("h1", etcdDataDir+"/member")))
		c.muster("lab", "start", "h1")
		says(t, "MemberDataLost", func() result { return c.tryMuster("get", "events") })
		c.rollOut()
		c.conditionSays(api.ClusterQuorum, "every member")
	})

	t.step("one that works gets fresh data when asked, and its old data stays", func() {
		c.says(c.runbook("Give a member fresh etcd data", 0), "fresh etcd data")
		c.on("h2", "test -f "+etcdDataDir+"/member/snap/db && test -f "+etcdDataDir+".*/member/snap/db")
	})

	t.step("a member moves with its data", func() {
		address := c.readdress("h3")
		c.muster("host", "rejoin", "h3", "--wait", "--timeout", "3m")
		c.conditionSays(api.ClusterQuorum, "every member")
		c.nodeIsAt("h3", address)
		c.on("h3", "test ! -e "+etcdDataDir+".*")
	})

	t.step("a worker moves with its pod, which its peers reach", func() {
		c.k.kubectl("run", "web", "--image", "localhost/busybox:lab", "--", "httpd", "-f", "-p", "8080", "-h", "/etc")
		c.k.kubectl("wait", "--for", "condition=Ready", "pod/web", "--timeout", "2m")
		address := c.readdress("h4")
		c.conditionSays(api.ClusterReady, "muster host rejoin h4")
		c.runbook("Give a host a new address", 0)
		c.nodeIsAt("h4", address)
		says(t, "web", func() result {
			return c.k.tryKubectl("get", "--raw", "/api/v1/namespaces/default/pods/web:8080/proxy/hostname")
		})
		c.k.kubectl("exec", "web", "--", "true")
		c.remembers("early")
		c.muster("check")
	})
}

func TestAnOnlyMembersDiskFailsIt(whole *testing.T) {
	onlyInSoak(whole)
	t := newStory(whole)
	l := realLab(t, 1)
	disk := l.ownDisk("h1")
	c := newLongLived(l, "controlPlane: {count: 1}")
	c.k.kubectl("create", "secret", "generic", "early", "--from-literal", "a=b")
	c.runbook("Take a snapshot", 0)

	t.step("a full disk is named, and room is all that it takes", func() {
		l.whileFull(disk, func() {
			c.conditionSays(api.ClusterEtcdHasRoom, etcdDataDir+" on host h1 is full")
			big := c.save(strings.Repeat("x", 900<<10))
			says(t, api.ReasonDiskFull, func() result {
				c.k.tryKubectl("create", "configmap", "junk-"+strings.ToLower(rand.Text()), "--from-file", "junk="+big, "--request-timeout", "2s")
				return c.condition(api.ClusterReady)
			})
			if quorum := c.condition(api.ClusterQuorum).stdout; strings.Contains(quorum, "restore") {
				t.Error(quorum)
			}
		})
		c.takesWrites()
		c.remembers("early")
	})

	t.step("without its data it founds no empty cluster, and a snapshot brings it back", func() {
		c.muster("lab", "kill", "h1")
		c.ok(os.RemoveAll(c.disk("h1", etcdDataDir)))
		c.muster("lab", "start", "h1")
		c.conditionSays(api.ClusterQuorum, "lost its data on h1")
		c.muster("restore", "--cluster", "shop", "--snapshot", "latest", "--wait")
		c.remembers("early")
	})
}
