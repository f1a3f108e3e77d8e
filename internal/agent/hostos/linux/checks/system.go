package checks

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/muster/muster/api"
)

func (h host) checkSwap() api.HostCheck {
	const name = "swap"
	var devices []string
	for _, row := range h.rows("/proc/swaps", 1) {
		if row[0] != "Filename" {
			devices = append(devices, row[0])
		}
	}
	if len(devices) == 0 {
		return passed(name, "off")
	}
	return warning(name, "on: "+join(devices),
		"The kubelet runs with it, but a swapped-out etcd or kubelet stalls. Run `swapoff -a` and take it out of /etc/fstab.")
}

func (h host) checkCgroups() api.HostCheck {
	const name = "cgroups"
	const enable = "Enable them on the kernel's command line (such as cgroup_enable=memory), or delegate them to this container, and restart."
	if h.exists("/sys/fs/cgroup/cgroup.controllers") {
		have := strings.Fields(h.read("/sys/fs/cgroup/cgroup.controllers"))
		if missing := without([]string{"cpu", "cpuset", "memory", "pids"}, have); len(missing) > 0 {
			return failed(name, "v2 without the controllers "+join(missing), enable)
		}
		return passed(name, "v2")
	}
	var have []string
	for _, mount := range h.rows("/proc/self/mounts", 4) {
		if kind, options := mount[2], mount[3]; kind == "cgroup" {
			have = append(have, strings.Split(options, ",")...)
		}
	}
	if len(have) == 0 {
		return failed(name, "none are mounted at /sys/fs/cgroup", "Run `mount -t cgroup2 none /sys/fs/cgroup`, and have the init system do so at boot.")
	}
	if missing := without([]string{"cpu", "cpuacct", "cpuset", "devices", "memory", "pids"}, have); len(missing) > 0 {
		return failed(name, "v1 without the controllers "+join(missing), enable)
	}
	return warning(name, "v1", "It works, but Kubernetes is dropping it. Boot with systemd.unified_cgroup_hierarchy=1 for v2.")
}

// The least that kube-proxy's nftables mode starts with.
const (
	leastKernel   = "5.13"
	leastNft      = "1.0.1"
	upgradeSystem = "Upgrade the host, for instance to Debian 12, Ubuntu 22.04 or RHEL 9."
)

// isOlder is false for a version that it cannot read.
func isOlder(installed, least string) bool {
	parsed, err := version.ParseGeneric(installed)
	return err == nil && parsed.LessThan(version.MustParseGeneric(least))
}

func (h host) checkKernel() api.HostCheck {
	const name = "kernel"
	release := h.read("/proc/sys/kernel/osrelease")
	if isOlder(release, leastKernel) {
		return failed(name, release+", and kube-proxy needs "+leastKernel, upgradeSystem)
	}
	return passed(name, release)
}

func checkClock(synchronised bool) api.HostCheck {
	const name = "clock"
	if synchronised {
		return passed(name, "synchronised")
	}
	return warning(name, "not synchronised", "Run chrony or systemd-timesyncd. The Host's condition ClockInSync tells when it has drifted.")
}

func (h host) checkStatic() api.HostCheck {
	const name = "static"
	program, err := elf.Open(filepath.Join(h.root, "/proc/self/exe"))
	if err != nil {
		return warning(name, "muster cannot read its own program", "Mount /proc, and make the program readable.")
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return warning(name, "muster is linked dynamically, so it may not start on a host with other libraries",
			"Install a released binary, or build one with CGO_ENABLED=0.")
	}
	return passed(name, "muster is linked statically")
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(some, item) })
}
