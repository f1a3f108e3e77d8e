package netboot

import (
	"debug/elf"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

const macLength = 6

// machine is one that is due to boot. With virtual media it has no MAC.
type machine struct {
	*Boot
	mac net.HardwareAddr
}

func (s *Server) due(mac net.HardwareAddr) (machine, bool) {
	m := machine{s.config.Source.ByMAC(mac.String()), mac}
	return m, m.Boot != nil
}

// dir is where the machine's own files are.
func (m machine) dir() string { return strings.ReplaceAll(m.mac.String(), ":", "-") }

func (m machine) file(name string) (api.InstallerFile, error) {
	i := slices.IndexFunc(m.Files, func(file api.InstallerFile) bool { return file.Name == name })
	if i < 0 {
		return api.InstallerFile{}, fmt.Errorf("the Image's installer has no file %s; add an Image that `muster image build` has made", name)
	}
	return m.Files[i], nil
}

// fits reports whether a machine of an architecture can run its Boot, and logs why not.
func (s *Server) fits(m machine, architecture string) bool {
	switch {
	case architecture != m.Architecture:
		s.log.about(m, slog.LevelWarn, "a machine is not booted, because its Image is for another architecture; set the Host's spec.os.image",
			slog.String("machine", architecture), slog.String("image", m.Architecture))
	case architecture != s.program.architecture:
		s.log.about(m, slog.LevelWarn, "a machine is not booted, because the installer is this manager's own program; run a manager of the machine's architecture with --boot-listen",
			slog.String("machine", architecture), slog.String("manager", s.program.architecture))
	default:
		return true
	}
	return false
}

// architecture has the names that each program knows one by.
type architecture struct {
	name, efi string
	// cpus are GRUB's and iPXE's. On a BIOS, iPXE is built for i386.
	cpus    []string
	elf     elf.Machine
	console string
}

var architectures = []architecture{
	{name: "amd64", efi: "x64", cpus: []string{"x86_64", "i386"}, elf: elf.EM_X86_64, console: "ttyS0"},
	{name: "arm64", efi: "aa64", cpus: []string{"arm64"}, elf: elf.EM_AARCH64, console: "ttyAMA0"},
}

func architectureNamed(name string) architecture {
	for _, a := range architectures {
		if a.name == name {
			return a
		}
	}
	return architecture{name: name}
}

func (a architecture) shim() string { return "shim" + a.efi + ".efi" }

// grub is the name that shim asks for, beside its own.
func (a architecture) grub() string { return "grub" + a.efi + ".efi" }
