package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/client"
)

// politePod notes on the host's disk what it is allowed to do when it is ended. Its hook needs the network, and outlasts the
// five seconds for which logind waits by default.
const politePod = `
apiVersion: v1
kind: Pod
metadata: {name: polite}
spec:
  terminationGracePeriodSeconds: 120
  volumes: [{name: notes, hostPath: {path: /var/tmp}}]
  containers:
    - name: main
      image: localhost/busybox:lab
      command: [sh, -c, 'trap "sleep 2; echo ended >>/notes/polite; exit" TERM; : >/notes/polite; while :; do sleep 1; done']
      volumeMounts: [{name: notes, mountPath: /notes}]
      lifecycle:
        preStop: {exec: {command: [sh, -c, 'sleep 8; nc -w 20 %s 7443 -e true && echo hook >>/notes/polite']}}
`

// TestVMPackage makes a whole site of one Debian machine, from the .deb alone: a manager, its front door, and a cluster.
func TestVMPackage(whole *testing.T) {
	t := newStory(whole)
	v := newVMLab(t, 0, "--ssh")
	planePrograms := []string{
		"etcd", "kube-apiserver", "containerd", "balancer", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "dns", "netpolicy", "gateway", "announcer",
	}
	addressOf := func(machine string) string {
		return regexp.MustCompile(machine + ` +on +(\S+)`).FindStringSubmatch(v.muster("lab", "status"))[1]
	}
	address := addressOf(vm)

	t.step("the package installs, and starts nothing", func() {
		packages, _ := filepath.Glob("../bin/dist/muster_*_amd64.deb")
		if len(packages) != 1 {
			t.Fatalf("bin/dist has the packages %v; run `make test-vm`", packages)
		}
		content, err := os.ReadFile(packages[0])
		v.ok(err)
		v.must(v.feed(string(content)).tryMuster("lab", "exec", vm, "--", "sh", "-ec", "cat >/tmp/muster.deb; dpkg --install /tmp/muster.deb; rm /tmp/muster.deb"))
		if active := v.on(vm, "systemctl list-units --plain --no-legend 'muster*'"); active != "" {
			t.Error(active)
		}
	})

	t.step("its units run a manager and a front door", func() {
		v.on(vm, fmt.Sprintf(`echo MUSTER_ADVERTISE=%[1]s:7443 >/etc/muster/server.env
			printf 'MUSTER_LISTEN=:444\nMUSTER_SERVER=https://%[1]s:7443\n' >/etc/muster/gateway.env
			systemctl enable --now muster-server muster-gateway`, address))
		const kubeconfig = "cat /var/lib/muster/server/admin.kubeconfig"
		says(t, address+":7443", func() result { return v.tryOn(vm, kubeconfig) })
		path := v.save(strings.ReplaceAll(v.on(vm, kubeconfig), address+":7443", address+":444"))
		var err error
		v.shell = v.with("MUSTER_CONFIG="+path, "KUBECONFIG="+path)
		v.client, err = client.FromKubeconfig(path)
		v.ok(err)
		eventually(t, "the manager answers through the front door", func() error { return v.tryMuster("get", "hosts").err() })
		v.muster("release", "add", "--from", releaseDir)
	})

	t.step("its agent joins, and the machine becomes a cluster", func() {
		settings := fmt.Sprintf("MUSTER_SERVER=https://%s:7443\nMUSTER_TOKEN=%s\n", address, v.muster("token", "create"))
		v.must(v.feed(settings).tryMuster("lab", "exec", vm, "--", "sh", "-ec", "umask 077; cat >/etc/muster/agent.env; systemctl enable --now muster-agent"))
		says(t, "Available", func() result { return v.tryMuster("get", "host", vm) })
		eventually(t, "the host passes its checks", func() error { return v.tryMuster("host", "check", vm).err() })
		v.apply("{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: one}, spec: {controlPlane: {count: 1}}}", "--wait", "--timeout", patience.String())
		v.k = v.tenant("one")
		v.k.createEventually(fmt.Sprintf(politePod, addressOf("m1")))
		eventually(t, "the pod runs", func() error { return v.tryOn(vm, "test -e /var/tmp/polite").err() })
		says(t, "Running", func() result { return v.k.tryKubectl("get", "pod", "polite") })
		v.runsServices(planePrograms, "muster-server.service", "muster-gateway.service")
	})

	t.step("a shutdown ends the pods first, then the API server, then etcd", func() {
		boot := v.bootID()
		v.on(vm, "systemctl poweroff")
		v.awaitOff(vm)
		v.muster("lab", "start", vm)
		v.awaitNewBoot(boot)
		if notes := v.on(vm, "cat /var/tmp/polite"); notes != "hook\nended" {
			t.Errorf("the pod has noted %q", notes)
		}
		journal := v.shutDownInOrder(planePrograms)
		last := func(line string) float64 {
			found := regexp.MustCompile(`(?m)^\[ *([\d.]+)\].*`+line).FindAllStringSubmatch(journal, -1)
			if found == nil {
				t.Fatalf("%q is not in\n%s", line, journal)
			}
			seconds, _ := strconv.ParseFloat(found[len(found)-1][1], 64)
			return seconds
		}
		pods := last(`cri-containerd-\w+\.scope: Deactivated`)
		if pods > last("Stopping muster@kube-apiserver") {
			t.Errorf("a container has outlasted the API server:\n%s", journal)
		}
		t.Logf("after the last container, etcd was down in %.1f s and the machine in %.1f s", last("Stopped muster@etcd")-pods, last("Shutting down")-pods)
	})

	t.step("the site and its cluster come back by themselves", func() {
		says(t, "polite", func() result { return v.k.tryKubectl("get", "pods") })
		eventually(t, "the agent is connected", func() error { return v.tryMuster("host", "logs", vm, "etcd").err() })
		v.muster("wait", "cluster/one", "--for", "condition=Ready", "--timeout", patience.String())
	})

	t.step("removing the package stops its units, and leaves the cluster running", func() {
		before := v.mainPIDs(unitsOf(planePrograms[:3]))
		v.on(vm, "dpkg --remove muster; test -d /var/lib/muster/server")
		if active := v.on(vm, "systemctl list-units --plain --no-legend --state active 'muster-*'"); active != "" {
			t.Error(active)
		}
		if after := v.mainPIDs(unitsOf(planePrograms[:3])); fmt.Sprint(before) != fmt.Sprint(after) {
			t.Errorf("the processes were %v and are %v", before, after)
		}
		v.k.kubectl("get", "nodes")
	})
}
