package checks

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/muster/muster/api"
)

// feature is a part of the kernel that a node needs, as a module or built in.
type feature struct {
	module, option string
	// optional features are needed by some clusters only.
	optional bool
}

var features = []feature{
	{module: "overlay", option: "CONFIG_OVERLAY_FS"},
	{module: "bridge", option: "CONFIG_BRIDGE"},
	{module: "br_netfilter", option: "CONFIG_BRIDGE_NETFILTER"},
	{module: "nf_tables", option: "CONFIG_NF_TABLES"},
	{module: "veth", option: "CONFIG_VETH"},
	{module: "vxlan", option: "CONFIG_VXLAN", optional: true},
}

// checkModules loads nothing. /sys/module omits built-ins that have no parameters, so it also reads the kernel's lists.
func (h host) checkModules() api.HostCheck {
	const name = "modules"
	const install = "Install the running kernel's modules (such as linux-modules-extra), or restart if the kernel was upgraded."
	release := h.read("/proc/sys/kernel/osrelease")
	listed := sync.OnceValue(func() string {
		dir := filepath.Join("/lib/modules", release)
		return strings.TrimSpace(h.read(dir+"/modules.builtin") + "\n" + h.read(dir+"/modules.dep"))
	})
	config := sync.OnceValue(func() string { return h.kernelConfig(release) })

	var have, lacking, lackingOptional, unknown []string
	for _, f := range features {
		switch {
		case h.exists("/sys/module/"+f.module) || strings.Contains(listed(), "/"+f.module+".ko") || strings.Contains(config(), "\n"+f.option+"=y"):
			have = append(have, f.module)
		case listed() == "" && (config() == "" || strings.Contains(config(), "\n"+f.option+"=m")):
			// In a container the modules are out of sight, and the kernel still loads them on demand.
			unknown = append(unknown, f.module)
		case f.optional:
			lackingOptional = append(lackingOptional, f.module)
		default:
			lacking = append(lacking, f.module)
		}
	}
	switch {
	case len(lacking) > 0:
		return failed(name, "the kernel lacks "+join(append(lacking, lackingOptional...)), install)
	case len(unknown) > 0:
		return warning(name, "not loaded, and /lib/modules has no list for this kernel: "+join(unknown), install)
	case len(lackingOptional) > 0:
		return warning(name, "the kernel lacks "+join(lackingOptional)+", so pods cannot cross subnets", install)
	}
	return passed(name, join(have))
}

// kernelConfig returns the running kernel's options, each after a line break, or "".
func (h host) kernelConfig(release string) string {
	if packed, err := os.Open(filepath.Join(h.root, "/proc/config.gz")); err == nil {
		defer packed.Close()
		if reader, err := gzip.NewReader(packed); err == nil {
			if config, err := io.ReadAll(reader); err == nil {
				return "\n" + string(config)
			}
		}
	}
	if config := h.read("/boot/config-" + release); config != "" {
		return "\n" + config
	}
	return ""
}
