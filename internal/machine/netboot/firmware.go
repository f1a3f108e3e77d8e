package netboot

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"

	"github.com/muster/muster/api"
)

const (
	pxeClass  = "PXEClient"
	httpClass = "HTTPClient"
)

// firmware is what a DHCP request says of its sender. A client that only wants an address has no class.
type firmware struct {
	class, architecture string
	bios, ipxe          bool
}

func firmwareOf(request *dhcpv4.DHCPv4) firmware {
	class, _, _ := strings.Cut(request.ClassIdentifier(), ":")
	if class != pxeClass && class != httpClass {
		return firmware{}
	}
	f := firmware{class: class, ipxe: slices.Contains(request.UserClass(), "iPXE")}
	// The oldest ROMs, all for a BIOS, do not say what they are.
	switch kind := append(request.ClientArch(), iana.INTEL_X86PC)[0]; kind {
	case iana.INTEL_X86PC:
		f.architecture, f.bios = "amd64", true
	case iana.EFI_X86_64, iana.EFI_BC, iana.EFI_X86_64_HTTP:
		f.architecture = "amd64"
	case iana.EFI_ARM64, iana.EFI_ARM64_HTTP:
		f.architecture = "arm64"
	default:
		f.architecture = fmt.Sprintf("PXE type %d", uint16(kind))
	}
	return f
}

// canBoot reports whether the firmware would get as far as the installer, and logs why not.
func (s *Server) canBoot(m machine, f firmware) bool {
	if !s.fits(m, f.architecture) {
		return false
	}
	needed := []string{api.InstallerKernel, api.InstallerInitramfs}
	switch {
	case f.ipxe:
	case f.bios:
		needed = append(needed, api.InstallerIPXE)
	default:
		needed = append(needed, api.InstallerShim, api.InstallerGRUBNet)
	}
	for _, name := range needed {
		if _, err := m.file(name); err != nil {
			s.log.about(m, slog.LevelWarn, "a machine is not booted, because a file is missing", slog.Any("error", err))
			return false
		}
	}
	return true
}

// addBootFile names the first program, in the offer as well as in the answer on the PXE port.
// Shim and GRUB take their server from whichever the firmware has kept, and read only its header, not its options.
func (s *Server) addBootFile(reply *dhcpv4.DHCPv4, m machine, f firmware) {
	own, a := s.config.Listen.Addr(), architectureNamed(f.architecture)
	file := m.dir() + "/" + a.shim()
	switch {
	case f.ipxe:
		file = s.url(m.dir() + "/" + a.cpus[0] + ipxeSuffix)
	case f.class == httpClass:
		file = s.url(file)
	case f.bios:
		file = m.dir() + "/" + ipxeLoader
		// PXE's discovery control: load the file, and look for no other server. Some UEFI firmware drops an offer that has this.
		reply.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionVendorSpecificInformation, []byte{6, 1, 8, 255}))
	}
	reply.ServerIPAddr, reply.BootFileName = own.AsSlice(), file
	reply.UpdateOption(dhcpv4.OptClassIdentifier(f.class))
	// Some firmware takes these for C strings, and reads on into the next option.
	reply.UpdateOption(dhcpv4.OptTFTPServerName(own.String() + "\x00"))
	reply.UpdateOption(dhcpv4.OptBootFileName(file + "\x00"))
	s.log.about(m, slog.LevelInfo, "offering a machine the installer", slog.String("file", file))
}

func (s *Server) url(path string) string { return "http://" + s.config.Listen.String() + "/" + path }
