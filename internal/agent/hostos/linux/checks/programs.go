package checks

import (
	"os"
	"path/filepath"

	"github.com/muster/muster/api"
)

var pluginDirs = []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}

// checkRuntime only warns, since the host cannot know what the Release of its next cluster holds.
func (h host) checkRuntime() api.HostCheck {
	const name = "runtime"
	var missing []string
	for _, program := range []string{"containerd", "containerd-shim-runc-v2", "runc"} {
		if h.find(program, h.searchPath) == "" {
			missing = append(missing, program)
		}
	}
	for _, plugin := range []string{"bridge", "host-local", "loopback", "portmap"} {
		if h.find(plugin, pluginDirs) == "" {
			missing = append(missing, "cni/"+plugin)
		}
	}
	if len(missing) > 0 {
		return warning(name, "missing: "+join(missing),
			"Install containerd, runc and the CNI plugins (containernetworking-plugins), or use a Release that holds them.")
	}
	return passed(name, "containerd, runc and the CNI plugins are installed")
}

func (h host) checkNetfilterTools() api.HostCheck {
	const name = "netfilter"
	switch {
	case h.find("nft", h.searchPath) == "":
		return failed(name, "nft is missing, and Services and the firewall need it", "Install the packages nftables and iptables.")
	case h.find("iptables", h.searchPath) == "":
		return warning(name, "iptables is missing, so pods cannot have a hostPort", "Install the package iptables.")
	}
	return passed(name, "nft and iptables are installed")
}

// find returns a program's path, or "".
func (h host) find(program string, dirs []string) string {
	for _, dir := range dirs {
		path := filepath.Join(h.root, dir, program)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}
