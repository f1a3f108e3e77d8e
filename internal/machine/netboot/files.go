package netboot

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path"
	"strings"

	"github.com/muster/muster/api"
)

// TFTP and HTTP have the same names. A machine's own files are in a directory named for its MAC.
// Those for a site's own DHCP server are at the top, where shim also looks if it cannot tell which directory it came from.
const (
	ipxeLoader = "ipxe.pxe"
	ipxeEntry  = "boot.ipxe"
	// grubEntry is built into Debian's signed GRUB.
	grubEntry = "grub/grub.cfg"
	// A machine's scripts are named for the processor that the loader reports.
	grubSuffix = ".cfg"
	ipxeSuffix = ".ipxe"
)

var errNoFile = errors.New("no such file, or the machine is not due to boot")

// openSmall opens a loader or a script.
func (s *Server) openSmall(ctx context.Context, name string, client net.IP) (*content, error) {
	switch name {
	case grubEntry:
		return contentOf([]byte(grubEntryScript)), nil
	case ipxeEntry:
		return contentOf([]byte(s.ipxeEntryScript())), nil
	}
	mac, base := splitName(name)
	if mac == nil {
		return s.openSharedLoader(ctx, name, client)
	}
	m, due := s.due(mac)
	if !due {
		return nil, errNoFile
	}
	for _, a := range architectures {
		for _, cpu := range a.cpus {
			switch {
			case base == cpu+grubSuffix && s.fits(m, a.name):
				return contentOf([]byte(s.grubScript(m))), nil
			case base == cpu+ipxeSuffix && s.fits(m, a.name):
				return contentOf([]byte(s.ipxeScript(m))), nil
			}
		}
	}
	if architecture, file := loaderNamed(base); file != "" && s.fits(m, architecture) {
		return s.openFile(ctx, m, file)
	}
	return nil, errNoFile
}

// openSharedLoader refuses a neighbour that is not due, so that its firmware goes on by itself. Of a machine behind a router, only the loader can tell the MAC.
func (s *Server) openSharedLoader(ctx context.Context, name string, client net.IP) (*content, error) {
	architecture, file := loaderNamed(name)
	if file == "" {
		return nil, errNoFile
	}
	if mac := neighbourMAC(client); mac != nil {
		if m, due := s.due(mac); due && s.fits(m, architecture) {
			return s.openFile(ctx, m, file)
		}
		return nil, errNoFile
	}
	return s.openFile(ctx, machine{Boot: &Boot{Files: s.config.Source.Loaders(architecture)}}, file)
}

// openLarge opens a kernel, an initramfs or an ISO.
func (s *Server) openLarge(ctx context.Context, name string) (*content, error) {
	if file, ok := strings.CutPrefix(name, "media/"); ok {
		token, ok := strings.CutSuffix(file, ".iso")
		if !ok || token == "" {
			return nil, errNoFile
		}
		if m := (machine{Boot: s.config.Source.ByToken(token)}); m.Boot != nil && s.fits(m, m.Architecture) {
			s.log.about(m, slog.LevelInfo, "a BMC reads the installer's ISO")
			iso, err := s.openISO(ctx, m)
			return iso, s.failed(ctx, m, err)
		}
		return nil, errNoFile
	}
	mac, base := splitName(name)
	if mac == nil || base != api.InstallerKernel && base != api.InstallerInitramfs {
		return nil, errNoFile
	}
	m, due := s.due(mac)
	switch {
	case !due || !s.fits(m, m.Architecture):
		return nil, errNoFile
	case base == api.InstallerKernel:
		s.log.about(m, slog.LevelInfo, "a machine loads the installer")
		return s.openFile(ctx, m, base)
	}
	initramfs, err := s.openInitramfs(ctx, m)
	if err == nil {
		initramfs.addBytes(configArchive(m.Boot))
	}
	return initramfs, s.failed(ctx, m, err)
}

func (s *Server) openFile(ctx context.Context, m machine, name string) (*content, error) {
	opened, err := s.openFromSource(ctx, m, name)
	return opened, s.failed(ctx, m, err)
}

func (s *Server) openFromSource(ctx context.Context, m machine, name string) (*content, error) {
	file, err := m.file(name)
	if err != nil {
		return nil, err
	}
	opened, err := s.config.Source.Open(ctx, file.Digest)
	if err != nil {
		return nil, err
	}
	c := &content{}
	return c, c.addFile(opened)
}

func (s *Server) failed(ctx context.Context, m machine, err error) error {
	if err != nil && ctx.Err() == nil {
		s.log.about(m, slog.LevelWarn, "the installer could not be served", slog.Any("error", err))
	}
	return err
}

// cleanName undoes what loaders do to a path: backslashes, and slashes in front or doubled.
func cleanName(name string) string { return path.Clean("/" + strings.ReplaceAll(name, `\`, "/"))[1:] }

// splitName returns a nil MAC for a file that is not a machine's own.
func splitName(name string) (net.HardwareAddr, string) {
	dir, base, _ := strings.Cut(name, "/")
	if mac, err := net.ParseMAC(dir); err == nil && len(mac) == macLength {
		return mac, base
	}
	return nil, name
}

// loaderNamed returns the name that a loader has among an Image's files, or nothing.
func loaderNamed(name string) (architecture, file string) {
	for _, a := range architectures {
		switch name {
		case a.shim():
			return a.name, api.InstallerShim
		case a.grub():
			return a.name, api.InstallerGRUBNet
		}
	}
	if name == ipxeLoader {
		return "amd64", api.InstallerIPXE
	}
	return "", ""
}
