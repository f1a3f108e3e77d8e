package checks

import (
	"debug/elf"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

const ok, warns, fails = api.CheckPassed, api.CheckWarning, api.CheckFailed

func TestChecksOfFiles(t *testing.T) {
	const swaps = "Filename Type Size Used Priority\n"
	const v1 = "cgroup /sys/fs/cgroup/cpu,cpuacct cgroup rw,cpu,cpuacct 0 0\ncgroup /x cgroup rw,cpuset,devices,pids 0 0\n"
	const release = "/proc/sys/kernel/osrelease"
	const builtIn = "CONFIG_OVERLAY_FS=y\nCONFIG_BRIDGE=y\nCONFIG_BRIDGE_NETFILTER=y\nCONFIG_NF_TABLES=y\n"
	const modules = "kernel/fs/overlayfs/overlay.ko.zst:\nkernel/net/bridge/br_netfilter.ko.zst: kernel/net/bridge/bridge.ko.zst\n" +
		"kernel/net/netfilter/nf_tables.ko.zst:\nkernel/drivers/net/vxlan/vxlan.ko.zst:\n"
	runtime := files{
		"/usr/bin/ctr": "", "/usr/bin/containerd": "", "/usr/bin/containerd-shim-runc-v2": "", "/usr/sbin/runc": "",
		"/opt/cni/bin/bridge": "", "/usr/lib/cni/host-local": "", "/usr/lib/cni/loopback": "", "/usr/lib/cni/portmap": "",
	}
	for name, c := range map[string]struct {
		check    func(host) api.HostCheck
		files    files
		severity api.Severity
		found    string
	}{
		"no swap":           {host.checkSwap, files{"/proc/swaps": swaps}, ok, "off"},
		"swap":              {host.checkSwap, files{"/proc/swaps": swaps + "/dev/sda2 partition 100 7 -2\n"}, warns, "on: /dev/sda2"},
		"cgroup v2":         {host.checkCgroups, files{"/sys/fs/cgroup/cgroup.controllers": "cpuset cpu io memory pids\n"}, ok, "v2"},
		"v2 without memory": {host.checkCgroups, files{"/sys/fs/cgroup/cgroup.controllers": "cpuset cpu pids\n"}, fails, "controllers memory"},
		"cgroup v1":         {host.checkCgroups, files{"/proc/self/mounts": v1 + "cgroup /y cgroup rw,memory 0 0\n"}, warns, "v1"},
		"v1 without memory": {host.checkCgroups, files{"/proc/self/mounts": v1}, fails, "controllers memory"},
		"no cgroups":        {host.checkCgroups, files{"/proc/self/mounts": "tmpfs /run tmpfs rw 0 0\n"}, fails, "none are mounted"},

		"RHEL 8's kernel": {host.checkKernel, files{release: "4.18.0-553.el8_10.x86_64"}, fails, "kube-proxy needs 5.13"},
		"RHEL 9's kernel": {host.checkKernel, files{release: "5.14.0-503.el9.x86_64"}, ok, "5.14"},
		"no mount":        {host.checkMount, files{"/usr/bin/umount": ""}, fails, "missing"},
		"a DNS server on all addresses": {
			host.checkPorts, files{"/proc/self/net/tcp": "0: 00000000:0035 00000000:0000 0A 0:0 0:0 0 0 0 77"}, fails, "53/tcp",
		},

		"all built in": {host.checkModules, files{"/proc/config.gz": gzipped(builtIn + "CONFIG_VETH=y\nCONFIG_VXLAN=y\n")}, ok, "veth, vxlan"},
		"no vxlan":     {host.checkModules, files{release: "6.1", "/boot/config-6.1": builtIn + "CONFIG_VETH=y\n"}, warns, "lacks vxlan"},
		"no veth":      {host.checkModules, files{"/proc/config.gz": gzipped(builtIn + "# CONFIG_VETH is not set\nCONFIG_VXLAN=y\n")}, fails, "lacks veth"},
		"modules on disk": {
			host.checkModules,
			files{release: "6.1", "/lib/modules/6.1/modules.dep": modules, "/lib/modules/6.1/modules.builtin": "kernel/drivers/net/veth.ko"}, ok, "veth",
		},
		"a module loaded":        {host.checkModules, files{release: "6.1", "/lib/modules/6.1/modules.dep": modules, "/sys/module/veth/refcnt": "0"}, ok, "veth"},
		"a module not installed": {host.checkModules, files{release: "6.1", "/lib/modules/6.1/modules.dep": modules, "/boot/config-6.1": "CONFIG_VETH=m"}, fails, "lacks veth"},
		"modules out of sight":   {host.checkModules, files{"/proc/config.gz": gzipped(builtIn + "CONFIG_VETH=m\nCONFIG_VXLAN=y\n")}, warns, "this kernel: veth"},
		"another kernel's list":  {host.checkModules, files{release: "6.2", "/lib/modules/6.1/modules.dep": modules}, warns, "overlay"},

		"a runtime":   {host.checkRuntime, runtime, ok, "installed"},
		"no runtime":  {host.checkRuntime, files{"/usr/sbin/runc": "", "/usr/sbin/bridge": ""}, warns, "containerd-shim-runc-v2, ctr, cni/loopback"},
		"both tools":  {host.checkNetfilterTools, files{"/usr/sbin/nft": "", "/usr/sbin/iptables": ""}, ok, "installed"},
		"no nft":      {host.checkNetfilterTools, files{"/usr/sbin/iptables": ""}, fails, "nft"},
		"no iptables": {host.checkNetfilterTools, files{"/usr/sbin/nft": ""}, warns, "hostPort"},
		"static":      {host.checkStatic, files{"/proc/self/exe": programWith(elf.PT_LOAD)}, ok, "statically"},
		"dynamic":     {host.checkStatic, files{"/proc/self/exe": programWith(elf.PT_INTERP)}, warns, "dynamically"},
		"no /proc":    {host.checkStatic, nil, warns, "cannot read"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, c.check(fakeHost(t, c.files)), c.severity, c.found) })
	}
}

func TestOtherKubelets(t *testing.T) {
	theirs := running("70", "kubelet", "/usr/bin/kubelet", "--v=2")
	ours := running("80", "kubelet", "/var/lib/muster/agent/releases/kubelet")
	state := files{"/var/lib/kubelet/cpu_manager_state": "{}"}
	for name, c := range map[string]struct {
		files    []files
		claimed  bool
		severity api.Severity
		found    string
	}{
		"none":                      {nil, false, ok, "no other"},
		"running":                   {[]files{theirs}, false, fails, `"/usr/bin/kubelet"`},
		"inside k3s":                {[]files{running("9", "k3s-agent", "k3s agent")}, false, fails, "k3s agent"},
		"ended, not yet reaped":     {[]files{running("70", "kubelet")}, false, ok, "no other"},
		"in a container":            {[]files{theirs, {"/proc/self/ns/net": "-> net:[1]", "/proc/70/ns/net": "-> net:[2]"}}, false, ok, "no other"},
		"the cluster's own":         {[]files{ours, state}, true, ok, "no other"},
		"beside the cluster's own":  {[]files{ours, theirs}, true, fails, `running: "/usr/bin/kubelet"`},
		"Muster's, without a claim": {[]files{ours}, false, fails, "releases/kubelet"},
		"leftover state":            {[]files{state}, false, fails, "/var/lib/kubelet"},
		"only the package":          {[]files{{"/var/lib/kubelet/.kubelet-keep": ""}}, false, ok, "no other"},
		"a name with escapes":       {[]files{running("70", "kubelet", "\x1b[2Jkubelet")}, false, fails, `"\x1b[2Jkubelet"`},
	} {
		t.Run(name, func(t *testing.T) {
			h := fakeHost(t, c.files...)
			h.Claimed = c.claimed
			expect(t, h.checkKubelet(h.processes()), c.severity, c.found)
		})
	}
}

func TestOnlyAForeignContainerdWarns(t *testing.T) {
	ours := running("5", "containerd", "/usr/bin/containerd", "--config", "/var/lib/muster/agent/node/containerd.toml")
	h := fakeHost(t, ours)
	h.Claimed = true
	expect(t, h.checkContainerd(h.processes()), ok, "no other")
	h = fakeHost(t, ours, running("6", "containerd", "/usr/bin/containerd"))
	h.Claimed = true
	expect(t, h.checkContainerd(h.processes()), warns, "/usr/bin/containerd")
}

func TestDisk(t *testing.T) {
	h := fakeHost(t, files{"/var/lib/other": ""})
	measure := func(d disk, err error) api.HostCheck {
		return h.checkDisk(func(path string) (disk, error) {
			// That is the nearest to the agent's directory that exists.
			if path != filepath.Join(h.root, "/var/lib") {
				return disk{}, nil
			}
			return d, err
		})
	}
	expect(t, measure(disk{free: 80 * gibibyte}, nil), ok, "at least 10 GiB")
	expect(t, measure(disk{free: 5 * gibibyte}, nil), warns, "10 GiB")
	expect(t, measure(disk{free: gibibyte - 1}, nil), fails, "1 GiB")
	expect(t, measure(disk{free: 80 * gibibyte, readOnly: true}, nil), fails, "read-only")
	expect(t, measure(disk{free: 80 * gibibyte, noExec: true}, nil), fails, "noexec")
	expect(t, measure(disk{}, errors.New("stale handle")), api.CheckUnknown, "stale handle")
	expect(t, measure(disk{free: 80 * gibibyte, unfit: "NFS"}, nil), fails, "NFS")
	if a, b := measure(disk{free: 5 * gibibyte}, nil), measure(disk{free: 7 * gibibyte}, nil); a != b || strings.Contains(a.Found, "5") {
		t.Errorf("the finding moves with the free space: %+v, then %+v", a, b)
	}
}

func TestAFileThatCannotBeReadIsNoFinding(t *testing.T) {
	for path, check := range map[string]func(host) api.HostCheck{
		"/proc/self/mounts": host.checkCgroups, "/proc/self/net/tcp": host.checkPorts, "/proc/sys/kernel/osrelease": host.checkKernel,
		"/lib/modules/modules.dep": host.checkModules, "/usr/bin/nft": host.checkNetfilterTools,
		"/proc/7/comm": func(h host) api.HostCheck { return h.checkKubelet(h.processes()) },
	} {
		loop := fakeHost(t, files{path: "-> " + filepath.Base(path)})
		expect(t, loop.try(check), api.CheckUnknown, "could not be checked")
	}
}

func TestClock(t *testing.T) {
	expect(t, checkClock(true), ok, "synchronised")
	expect(t, checkClock(false), warns, "not synchronised")
}
