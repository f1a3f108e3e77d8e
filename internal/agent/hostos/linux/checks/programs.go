package checks

import (
	"os"
	"path/filepath"

	"github.com/muster/muster/api"
)

var pluginDirs = []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}

// checkRuntime only warns. The host's facts say the same, and placement weighs them against each cluster's Release.
func (h host) checkRuntime() api.HostCheck {
	const name = "runtime"
	var missing []string
	for _, program := range api.RuntimePrograms(false) {
		dirs := h.searchPath
		if filepath.Dir(program) == "cni" {
			dirs = pluginDirs
		}
		if h.find(filepath.Base(program), dirs) == "" {
			missing = append(missing, program)
		}
	}
	if len(missing) > 0 {
		return warning(name, "missing: "+join(missing),
			"The host is claimed only for a Release that holds these. For others, install containerd, runc and the CNI plugins (containernetworking-plugins).")
	}
	return passed(name, "containerd, runc and the CNI plugins are installed")
}

func (h host) checkMount() api.HostCheck {
	const name = "mount"
	if h.find("mount", h.searchPath) == "" || h.find("umount", h.searchPath) == "" {
		return failed(name, "mount or umount is missing, and the kubelet needs both for pods' volumes", "Install the package mount, or util-linux.")
	}
	return passed(name, "mount and umount are installed")
}

func (h host) checkNetfilterTools() api.HostCheck {
	const name = "netfilter"
	switch {
	case h.find("nft", h.searchPath) == "":
		return failed(name, "nft is missing, and Services and the firewall need it", "Install the packages nftables and iptables.")
	case h.find("iptables", h.searchPath) == "":
		return warning(name, "iptables is missing, so a hostPort works only with CNI plugins 1.6 or later", "Install the package iptables.")
	}
	return passed(name, "nft and iptables are installed")
}

// find returns a program's path, or "".
func (h host) find(program string, dirs []string) string {
	for _, dir := range dirs {
		path := filepath.Join(h.root, dir, program)
		info, err := os.Stat(path)
		if h.note(err); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}
