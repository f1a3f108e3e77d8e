//go:build linux

package linux

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/buildinfo"
	"github.com/muster/muster/internal/protocol"
)

// Facts implements hostos.OS.
func (h *Host) Facts() api.HostFacts {
	var memory unix.Sysinfo_t
	_ = unix.Sysinfo(&memory)
	facts := h.inventory()
	facts.Architecture, facts.Kernel, facts.AgentVersion = runtime.GOARCH, readLine("/proc/sys/kernel/osrelease"), buildinfo.Version()
	facts.CPU = *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI)
	facts.Memory = *resource.NewQuantity(int64(memory.Totalram*uint64(memory.Unit))>>20<<20, resource.BinarySI)
	for _, name := range api.RuntimePrograms(false) {
		if h.hostProgram(name) == "" {
			facts.Lacks = append(facts.Lacks, name)
		}
	}
	for line := range strings.Lines(readLine("/etc/os-release")) {
		if name, ok := strings.CutPrefix(line, "PRETTY_NAME="); ok {
			facts.OS = strings.Trim(name, "\"'\n")
		}
	}
	return facts
}

// Hardware implements hostos.OS.
func (h *Host) Hardware() protocol.Hardware {
	hardware := protocol.Hardware{FirmwareUUID: strings.ToLower(readLine("/sys/class/dmi/id/product_uuid"))}
	var virtual []string
	links, _ := netlink.LinkList()
	for _, link := range links {
		attrs := link.Attrs()
		_, noDevice := os.Stat(filepath.Join("/sys/class/net", attrs.Name, "device"))
		switch {
		case len(attrs.PermHWAddr) > 0:
			hardware.MACs = append(hardware.MACs, attrs.PermHWAddr.String())
		case len(attrs.HardwareAddr) == 0:
		case noDevice == nil:
			hardware.MACs = append(hardware.MACs, attrs.HardwareAddr.String())
		case link.Type() == "veth" && attrs.MasterIndex == 0 && strings.HasPrefix(attrs.Name, "eth"):
			virtual = append(virtual, attrs.HardwareAddr.String())
		}
	}
	// A host made of namespaces has no card but its uplink.
	if len(hardware.MACs) == 0 {
		hardware.MACs = virtual
	}
	slices.Sort(hardware.MACs)
	return hardware
}

func readLine(path string) string {
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}

func hasSystemd() bool { return readLine("/proc/1/comm") == "systemd" }

func mayLowerOOMScores() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_SYS_RESOURCE) != 0
}
