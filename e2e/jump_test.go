package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	labs "github.com/muster/muster/internal/lab"
	"github.com/muster/muster/internal/testenv"
)

const jumpCluster = `
apiVersion: muster.dev/v1
kind: Cluster
metadata: {name: shop}
spec:
  controlPlane: {count: 1}
  gateways: {count: 2}
  network: {endpoint: {mode: floating}}
  jumpHost: {authorizedKeys: [%q]}
`

// jumpSSHConfig has the jump host once for each key. Only the lab's own key opens the hosts.
const jumpSSHConfig = `
Host ann bob
  HostName %[1]s
Host ann
  IdentityFile %[2]s/ann
Host bob
  IdentityFile %[2]s/bob
Host h?
  User root
  IdentityFile %[3]s
Host *
  BatchMode yes
  IdentitiesOnly yes
  IdentityAgent none
  ConnectTimeout 10
  StrictHostKeyChecking yes
  UserKnownHostsFile %[2]s/known_hosts
`

func TestJumpHost(whole *testing.T) {
	t := newStory(whole)
	testenv.Need(t, "ssh", "ssh-keygen", "sshd")
	l, dir := realLab(t, 4, "--racks", "1", "--ssh"), t.TempDir()
	record, err := labs.Open(l.dir)
	if err != nil {
		t.Fatal(err)
	}
	files, all := record.SSHFiles(), []string{"h1", "h2", "h3", "h4"}
	l.apply(l.muster("import", files.Inventory))
	l.muster("host", "enroll", "--identity", files.Identity, "--known-hosts", files.KnownHosts, "root@h1", "root@h2", "root@h3", "root@h4")
	newKey := func(name string) string {
		l.must(l.try("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", dir+"/"+name))
		return l.must(l.try("ssh-keygen", "-y", "-f", dir+"/"+name))
	}
	ann, bob := newKey("ann"), newKey("bob")
	l.apply(fmt.Sprintf(jumpCluster, ann), "--wait", "--timeout", "3m")

	knownHosts := l.muster("get", "cluster", "shop", "-o", "jsonpath={.status.addresses[0]} {.status.jumpHost.hostKey}")
	address, _, _ := strings.Cut(knownHosts, " ")
	for _, host := range all {
		knownHosts += "\n" + host + " " + l.on(host, "ssh-keygen -y -f /etc/ssh/ssh_host_ed25519_key")
	}
	err = errors.Join(os.WriteFile(dir+"/known_hosts", []byte(knownHosts+"\n"), 0o600),
		os.WriteFile(dir+"/config", fmt.Appendf(nil, jumpSSHConfig, address, dir, files.Identity), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	ssh := func(args ...string) result { return l.try("ssh", append([]string{"-F", dir + "/config"}, args...)...) }
	plane, gateways := l.hostsOf("shop", api.ControlPlaneGroup)[0], l.hostsOf("shop", api.GatewaysGroup)
	free := slices.DeleteFunc(slices.Clone(all), func(host string) bool { return host == plane || slices.Contains(gateways, host) })[0]
	var holder string

	t.step("it lists and leads to the cluster's hosts, and no others", func() {
		says(t, plane, func() result { return ssh("ann", "host", "list") })
		if list := l.must(ssh("ann", "host", "list")); strings.Count(list, "Connected") != 3 || strings.Contains(list, free) {
			t.Errorf("the list is:\n%s", list)
		}
		for _, host := range append([]string{plane}, gateways...) {
			if name := l.must(ssh("-J", "ann", host, "hostname")); name != host {
				t.Errorf("a jump to %s led to %s", host, name)
			}
		}
		l.refused(ssh("-J", "ann", free, "hostname"), 255, "administratively prohibited")
		l.refused(ssh("ann", "host", "reboot", free), 1, "has no host")
		l.refused(ssh("ann", "hostname"), 2, "no shell")
		l.refused(ssh("bob", "host", "list"), 255, "Permission denied")
	})

	t.step("a change of keys restarts nothing", func() {
		holder = (&front{lab: l, address: address}).holder(gateways, "")
		process := l.on(holder, "pidof jump")
		l.apply(fmt.Sprintf(jumpCluster, bob))
		says(t, plane, func() result { return ssh("bob", "host", "list") })
		l.refused(ssh("ann", "host", "list"), 255, "Permission denied")
		if now := l.on(holder, "pidof jump"); now != process {
			t.Errorf("the jump host was process %s and is %s", process, now)
		}
	})

	t.step("the host key survives a failover, and the other gateway brings the dead one back", func() {
		const bootID = "cat /proc/sys/kernel/random/boot_id"
		firstBoot := l.on(holder, bootID)
		l.muster("lab", "kill", holder)
		says(t, plane, func() result { return ssh("bob", "host", "list") })
		l.must(ssh("bob", "host", "reboot", holder))
		says(t, holder, func() result { return ssh("-J", "bob", holder, "hostname") })
		if l.on(holder, bootID) == firstBoot {
			t.Errorf("%s did not boot again", holder)
		}
		says(t, "ordered a reboot of "+holder, func() result { return l.tryMuster("describe", "cluster", "shop") })
	})

	t.step("it stops when the spec drops it", func() {
		without, _, _ := strings.Cut(jumpCluster, "  jumpHost")
		l.apply(without)
		for _, host := range gateways {
			eventually(t, "the jump host on "+host+" stops", func() error { return l.tryOn(host, "! pidof jump").err() })
		}
	})
}
