package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
)

var workerPrograms = []string{"containerd", "balancer", "kubelet", "kube-proxy", "dns", "netpolicy", "announcer"}

// TestVMWorker follows a Debian machine from its enrolment, through a cluster, to its wipe.
func TestVMWorker(whole *testing.T) {
	t := newStory(whole)
	v := newVMLab(t, 1)
	var pristine string

	t.step("it joins a cluster, and runs pods on cgroup v2", func() {
		pristine = v.on(vm, machineState)
		v.joinCluster()
		v.far, v.near = v.startWebPod("h1", "far", 0), v.startWebPod(vm, "near", 8081)
		v.works()
		v.on(vm, "grep -q kubepods.slice /proc/$(pidof httpd)/cgroup; test -e /sys/fs/cgroup/cgroup.controllers")
	})
	t.step("each program is a service, and is spared before any pod", func() { v.runsServices(workerPrograms) })
	t.step("memory and processor time are reserved", v.reservesResources)
	t.step("killing all of the agent's service touches nothing else", v.survivesItsAgent)
	t.step("upgrading the agent restarts nothing", v.upgradesItsAgent)

	t.step("a paused or cut machine comes back", func() {
		address := v.host(vm).Status.Address
		v.muster("lab", "cut", vm)
		v.on(vm, "true")
		v.vantage("h1").findsShut(address, "22")
		v.muster("lab", "heal", vm)
		v.muster("lab", "pause", vm)
		v.refused(v.tryOn(vm, "true"), 1, "paused")
		v.muster("lab", "resume", vm)
		v.works()
	})

	t.step("after a power cut its pods run again, with the manager down", func() {
		boot := v.bootID()
		v.muster("host", "power", "off", vm)
		v.awaitOff(vm)
		v.muster("host", "power", "on", vm)
		v.muster("lab", "kill", "m1")
		v.awaitNewBoot(boot)
		v.far.vantage().fetches(v.near.name, v.near.name)
		v.muster("lab", "start", "m1")
		eventually(t, "the manager is back", func() error { return v.tryMuster("host", "logs", vm, "kubelet").err() })
	})

	t.step("muster reboot drains it, and brings it back", func() {
		boot := v.bootID()
		v.k.kubectl("delete", "pod", "far", "near")
		v.muster("reboot", "mixed", "--wait", "--timeout", patience.String())
		if v.bootID() == boot {
			t.Fatal("it has not booted")
		}
		v.shutDownInOrder(workerPrograms)
		v.far, v.near = v.startWebPod("h1", "far", 0), v.startWebPod(vm, "near", 8081)
		v.works()
	})

	t.step("a wipe leaves the machine as it was", func() {
		v.muster("delete", "cluster", "mixed", "--timeout", patience.String())
		v.awaitPhase(vm, api.HostAvailable)
		before, after := strings.Split(pristine, "\n"), strings.Split(v.on(vm, machineState), "\n")
		for _, line := range before {
			if !slices.Contains(after, line) {
				t.Errorf("it has lost %s", line)
			}
		}
		for _, line := range after {
			// A module that has been loaded stays, with its settings.
			name, _, isSetting := strings.Cut(line, " = ")
			if !slices.Contains(before, line) && (!isSetting || strings.Contains(pristine, "\n"+name+" = ")) {
				t.Errorf("it has gained %s", line)
			}
		}
		v.refused(v.tryMuster("host", "logs", vm, "kubelet"), 1, "no program has run here")
	})
}

// machineState prints what a wipe must put back. Left out are the journal, the agent's own files, and what changes by itself.
// A shim's process is named after its digest.
const machineState = `set +e
	find / /run /tmp -xdev \( -path /usr/share -o -path /usr/lib -o -path /var/log/journal -o -path /run/log -o -path /var/lib/muster/agent -o -path /run/udev \
		-o -path /var/lib/systemd -o -name 'systemd-private-*' -o -path '/run/systemd/*' -o -path /run/credentials -o -path /run/machine-id \) -prune -o -print
	find /var/lib/muster/agent/node /run/systemd/system /run/systemd/*.d /run/systemd/network /run/systemd/transient/* 2>/dev/null
	sysctl -a 2>/dev/null | grep -vE '^(kernel\.(random|ns_last_pid|pty\.nr|perf_event_max_sample_rate|threads-max)|fs\.(dentry-state|file-nr|inode-|aio-nr|quota|epoll|inotify|fanotify)|user\.|net\.netfilter\.nf_conntrack_count|net\.ipv4\.(tcp|udp)_mem|net\.ipv4\.tcp_fastopen_key|net\.core\.netdev_rss_key|vm\.(user_reserve|min_free)_kbytes)'
	ip -brief address; ip route show table all; ip rule; ip -6 rule; nft list ruleset
	findmnt --list --noheadings --output TARGET | grep -v -e ^/run/credentials -e binfmt_misc
	find /sys/fs/cgroup -mindepth 1 -maxdepth 1 -type d -name '*.slice'
	systemctl list-units --all --plain --no-legend 'muster*' 'kubepods*' 'cri-*' | cut -d' ' -f1; systemctl --failed --plain --no-legend
	busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager InhibitDelayMaxUSec
	ps -e -o comm= | grep -E 'kube|etcd|containerd|pause|httpd|balancer|dns|netpolicy|^[0-9a-f]{15}$'
	true`

func unitsOf(programs []string) string {
	return "muster@" + strings.Join(programs, ".service muster@") + ".service"
}

func (v *vmLab) mainPIDs(units string) []string {
	v.t.Helper()
	pids := strings.Fields(v.on(vm, "systemctl show --value --property MainPID "+units))
	if len(pids) != len(strings.Fields(units)) || slices.Contains(pids, "0") {
		v.t.Fatalf("the processes of %s are %v", units, pids)
	}
	return pids
}

func (v *vmLab) runsServices(programs []string, others ...string) {
	scoresOf := func(pids ...string) (scores []int) {
		for field := range strings.FieldsSeq(v.on(vm, "for pid in "+strings.Join(pids, " ")+"; do cat /proc/$pid/oom_score_adj || true; done")) {
			score, err := strconv.Atoi(field)
			v.ok(err)
			scores = append(scores, score)
		}
		return scores
	}
	units := strings.Join(append(others, unitsOf(programs), "muster-agent.service"), " ")
	ours, pods := scoresOf(v.mainPIDs(units)...), scoresOf("$(find /sys/fs/cgroup/kubepods.slice -name cgroup.procs -exec cat {} +)")
	if len(ours) != len(strings.Fields(units)) || len(pods) == 0 || slices.Max(ours) >= min(slices.Min(pods), -997) {
		v.t.Errorf("%s have the OOM scores %v, and pods %v", units, ours, pods)
	}
	if inAgent := v.on(vm, "for pid in $(cat /sys/fs/cgroup/system.slice/muster-agent.service/cgroup.procs); do cat /proc/$pid/comm || true; done"); slices.ContainsFunc(programs,
		func(program string) bool { return strings.Contains(inAgent, program) }) {
		v.t.Errorf("the agent's service holds %s", inAgent)
	}
	const started = "Started kubelet"
	if journal := v.on(vm, "journalctl --unit muster@kubelet --output cat"); !strings.Contains(journal, started) {
		v.t.Errorf("the kubelet's journal has\n%s", journal)
	}
	if logs := v.muster("host", "logs", vm, "kubelet", "--tail", "5000"); !strings.Contains(logs, started) {
		v.t.Errorf("muster host logs gives\n%s", logs)
	}
}

func (v *vmLab) reservesResources() {
	for _, name := range []string{"memory", "cpu"} {
		amount := func(of string) int64 {
			quantity := resource.MustParse(v.k.kubectl("get", "node", vm, "-o", "jsonpath={.status."+of+"."+name+"}"))
			return quantity.MilliValue()
		}
		// The threshold for evictions alone takes 100 MiB.
		if reserved := amount("capacity") - amount("allocatable"); reserved <= map[string]int64{"memory": 100 << 20 * 1000}[name] {
			v.t.Errorf("no %s is reserved", name)
		}
	}
}

// keepsItsPrograms fails unless the programs and the pod have the same processes after a change to the agent as before it.
func (v *vmLab) keepsItsPrograms(change func()) {
	processes := func() []string {
		return append(v.mainPIDs(unitsOf(workerPrograms)), v.on(vm, "pidof httpd pause"))
	}
	before, cursor := processes(), v.on(vm, "journalctl --lines 0 --quiet --show-cursor | cut -d' ' -f3")
	change()
	since := "journalctl --unit muster-agent --output cat --after-cursor '" + cursor + "'"
	says(v.t, `done step="starting netpolicy"`, func() result { return v.tryOn(vm, since) })
	if after := processes(); !slices.Equal(before, after) {
		v.t.Errorf("the processes were %v and are %v", before, after)
	}
	if journal := v.on(vm, since); strings.Contains(journal, "left-over process") {
		v.t.Error(journal)
	}
}

func (v *vmLab) survivesItsAgent() {
	v.keepsItsPrograms(func() { v.on(vm, "systemctl kill --signal KILL muster-agent") })
	old := v.mainPIDs("muster@dns.service")[0]
	v.on(vm, "systemctl kill --signal KILL muster@dns")
	eventually(v.t, "a program that dies is started again", func() error {
		return v.tryOn(vm, "systemctl is-active muster@dns && test $(systemctl show --value --property MainPID muster@dns) != "+old).err()
	})
}

func (v *vmLab) upgradesItsAgent() {
	content, err := os.ReadFile(musterPath)
	v.ok(err)
	content = append(content, "newer"...)
	v.keepsItsPrograms(func() {
		v.muster("upgrade", "agents", "--binary", v.save(string(content)), "--trial", "5m", "--timeout", patience.String())
	})
	if found := v.on(vm, runningAgent); strings.Count(found, fmt.Sprintf("%x", sha256.Sum256(content))) != 2 {
		v.t.Errorf("it runs and has installed\n%s", found)
	}
}

// shutDownInOrder reads the last boot's journal. The programs must have stopped from the last to the first, each by itself,
// after the agent and before the network. It returns the journal's lines from systemd, each with its time in seconds.
func (v *vmLab) shutDownInOrder(programs []string) string {
	journal := v.on(vm, "journalctl --boot -1 --output short-monotonic _PID=1")
	ending := journal[max(0, strings.LastIndex(journal, "Stopping muster-agent.service")):]
	rest := ending
	order := []string{"Stopped muster-agent.service"}
	for _, program := range slices.Backward(programs) {
		order = append(order, "Stopping muster@"+program, "Stopped muster@"+program)
	}
	for _, line := range append(order, "Stopped target network.target") {
		var found bool
		if _, rest, found = strings.Cut(rest, line); !found {
			v.t.Fatalf("%q is missing or out of its place in\n%s", line, ending)
		}
	}
	if strings.Contains(ending, "timed out") {
		v.t.Errorf("something had to be killed:\n%s", ending)
	}
	return journal
}
