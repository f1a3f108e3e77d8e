package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

const kubeletDir = "/var/lib/kubelet"

// kubelets are the names under which one runs: by itself, or inside k3s or MicroK8s.
var kubelets = []string{"kubelet", "k3s-server", "k3s-agent", "kubelite"}

type process struct {
	// dir is its directory in /proc.
	dir  string
	name string
}

// processes returns those that share the host's network. A kubelet in a container with a network of its own is in nobody's way.
func (h host) processes() []process {
	network := h.link("/proc/self/ns/net")
	var processes []process
	for _, entry := range h.list("/proc") {
		if entry[0] < '1' || entry[0] > '9' {
			continue
		}
		dir := "/proc/" + entry
		// Only root can read another user's namespaces.
		if theirs := h.link(dir + "/ns/net"); theirs == network || theirs == "" {
			processes = append(processes, process{dir: dir, name: h.read(dir + "/comm")})
		}
	}
	return processes
}

// foreign returns, once each, the programs of the live processes with these names that are not Muster's.
func (h host) foreign(processes []process, names ...string) []string {
	var programs []string
	for _, p := range processes {
		if !slices.Contains(names, p.name) {
			continue
		}
		// A process that has ended and waits for its parent has no command line.
		command := h.read(p.dir + "/cmdline")
		ours := h.Claimed && strings.Contains(command+h.link(p.dir+"/exe"), h.DataDir+"/")
		if command != "" && !ours {
			program, _, _ := strings.Cut(command, "\x00")
			programs = append(programs, fmt.Sprintf("%.200q", program))
		}
	}
	slices.Sort(programs)
	return slices.Compact(programs)
}

func (h host) checkKubelet(processes []process) api.HostCheck {
	const name = "kubelet"
	if running := h.foreign(processes, kubelets...); len(running) > 0 {
		return failed(name, "another kubelet is running: "+join(running),
			"Take the host out of its other cluster (such as with `kubeadm reset`), and disable that service.")
	}
	// The kubelet's package and a file system of its own leave these.
	if left := without(h.list(kubeletDir), []string{".kubelet-keep", "lost+found"}); len(left) > 0 && !h.Claimed {
		return failed(name, kubeletDir+" holds an earlier kubelet's state",
			"Save what you need of it, since pods' volumes may be mounted there. Then unmount those and empty the directory.")
	}
	return passed(name, "no other kubelet")
}

func (h host) checkContainerd(processes []process) api.HostCheck {
	const name = "containerd"
	if running := h.foreign(processes, "containerd"); len(running) > 0 {
		return warning(name, "another containerd is running: "+join(running),
			"Muster runs its own beside it. Unless something else needs it, run `systemctl disable --now containerd`.")
	}
	return passed(name, "no other containerd")
}
