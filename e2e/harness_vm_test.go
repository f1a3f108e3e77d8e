package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testenv"
)

// vm is the one virtual machine of a vmLab.
const vm = "v1"

func inVMs() bool { return os.Getenv("MUSTER_VM") == "true" }

// vmLab is a lab with a Debian machine. Its steps fill in the rest once they have made a cluster.
type vmLab struct {
	*lab
	k shell
	// near is a webPod on the virtual machine, and far one on h1.
	near, far webPod
}

// newVMLab starts namespace hosts and a virtual machine, with further flags of `lab up`.
func newVMLab(t testing.TB, hosts int, flags ...string) *vmLab {
	t.Helper()
	if !inVMs() {
		t.Skip("it boots virtual machines; `make test-vm` runs it")
	}
	needRealLab(t)
	testenv.Need(t, "qemu-system-x86_64", "ssh")
	l := newLab(t)
	if image := os.Getenv("MUSTER_VM_IMAGE"); image != "" {
		flags = append(flags, "--vm-image", image)
	}
	v := &vmLab{lab: l.up(hosts, append(flags, "--vms", "1", "--racks", "1")...)}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(l.tryOn(vm, "systemctl --failed; journalctl -n 40 -u muster-agent; journalctl -n 60 _PID=1 + _SYSTEMD_SLICE=muster.slice"))
		} else if faults := l.tryOn(vm, "journalctl --quiet --grep 'this is a fault in Muster'").stdout; faults != "" {
			t.Error(faults)
		}
	})
	return v
}

// joinCluster makes the machine the only worker of the cluster mixed. An emulator is slow enough to look dead, so there is no repair.
func (v *vmLab) joinCluster() {
	v.t.Helper()
	v.apply(`{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: mixed}, spec: {controlPlane: {count: 1},
		workers: [{name: general, count: 1, selector: {matchLabels: {lab: vm}}, repair: {mode: none}}]}}`, "--wait", "--timeout", patience.String())
	v.k = v.tenant("mixed")
}

func (v *vmLab) bootID() string { return v.on(vm, "cat /proc/sys/kernel/random/boot_id") }

// awaitNewBoot waits until the machine is up under another boot than this one.
func (v *vmLab) awaitNewBoot(old string) {
	v.t.Helper()
	eventually(v.t, vm+" has booted again", func() error {
		return v.tryOn(vm, fmt.Sprintf("! grep -q %s /proc/sys/kernel/random/boot_id && systemctl is-active multi-user.target", old)).err()
	})
}

func (l *lab) awaitOff(machine string) {
	l.t.Helper()
	says(l.t, machine+" off", func() result {
		r := l.tryMuster("lab", "status")
		r.stdout = strings.Join(strings.Fields(r.stdout), " ")
		return r
	})
}

// startWebPod replaces any pod of that name, and waits at an emulator's pace.
func (v *vmLab) startWebPod(host, name string, hostPort int) webPod {
	v.t.Helper()
	v.k.kubectl("delete", "pod", name, "--ignore-not-found")
	// An emulated boot may take longer than the five minutes after which Kubernetes evicts the pods of an absent node.
	v.k.createEventually(strings.Replace(webPodOn(host, name, hostPort), "\n  nodeName:", "\n  tolerations: [{operator: Exists, effect: NoExecute}]\n  nodeName:", 1))
	says(v.t, "True", func() result {
		return v.k.tryKubectl("get", "pod", name, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
	})
	return v.k.awaitWebPod(name)
}

// works waits until the virtual machine does all that a node is for.
func (v *vmLab) works() {
	v.t.Helper()
	v.answers()
	v.near.vantage().fetches(v.far.name, v.far.name)
}

// answers waits until other machines reach the virtual machine's pod. That needs nothing of its kubelet.
func (v *vmLab) answers() {
	v.t.Helper()
	v.far.vantage().fetches(v.near.addresses[0]+":8080", v.near.name)
	v.vantage("h1").fetches(v.host(vm).Status.Address+":"+v.near.service(".spec.ports[0].nodePort"), v.near.name)
}
