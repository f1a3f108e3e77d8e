package netboot

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat16"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"

	"github.com/muster/muster/api"
)

const (
	isoSector = 2048
	// isoConfigFile is all zeros in the cache, and Linux passes over those that a machine's config leaves.
	isoConfigFile = "config"
	isoConfigSize = 64 << 10
	isoBootImage  = "efi.img"
)

// openISO lays a machine's config over the ISO that all machines with its files share.
func (s *Server) openISO(ctx context.Context, m machine) (*content, error) {
	config := configArchive(m.Boot)
	if len(config) > isoConfigSize {
		return nil, fmt.Errorf("the installer's config has %d bytes, and an ISO has room for %d", len(config), isoConfigSize)
	}
	// The program is this code too, so its digest stands for the ISO's layout.
	recipe, err := s.program.digest()
	if err != nil {
		return nil, err
	}
	for _, name := range []string{api.InstallerKernel, api.InstallerInitramfs, api.InstallerShim, api.InstallerGRUBCD} {
		needed, err := m.file(name)
		if err != nil {
			return nil, err
		}
		recipe += " " + needed.Digest
	}
	shared, err := s.cache.open(ctx, fmt.Sprintf("%x.iso", sha256.Sum256([]byte(recipe))), func(ctx context.Context, to *os.File, scratch string) error {
		return s.buildISO(ctx, m, to, filepath.Join(scratch, "tree"))
	})
	if err != nil {
		return nil, err
	}
	start, size, err := findConfig(shared)
	if err != nil {
		_ = shared.Close()
		return nil, fmt.Errorf("%s is damaged: %w; remove it", shared.Name(), err)
	}
	end := start + int64(len(config))
	c := &content{files: []io.Closer{shared}}
	c.add(part{shared, 0, start})
	c.addBytes(config)
	c.add(part{shared, end, size - end})
	return c, nil
}

func findConfig(iso *os.File) (offset, isoSize int64, err error) {
	info, err := iso.Stat()
	if err != nil {
		return 0, 0, err
	}
	volume, err := iso9660.Read(file.New(iso, true), info.Size(), 0, isoSector)
	if err != nil {
		return 0, 0, err
	}
	config, err := volume.OpenFile(isoConfigFile, os.O_RDONLY)
	if err != nil {
		return 0, 0, err
	}
	return int64(config.(*iso9660.File).Location()) * isoSector, info.Size(), nil
}

func (s *Server) buildISO(ctx context.Context, m machine, to *os.File, tree string) error {
	// Debian's GRUB looks for /.disk/info if the firmware does not say which drive it came from.
	for name, open := range map[string]func() (*content, error){
		"kernel":             func() (*content, error) { return s.openFromSource(ctx, m, api.InstallerKernel) },
		"initrd":             func() (*content, error) { return s.openInitramfs(ctx, m) },
		isoConfigFile:        func() (*content, error) { return contentOf(make([]byte, isoConfigSize)), nil },
		"boot/grub/grub.cfg": func() (*content, error) { return contentOf([]byte(mediaScript(m.Architecture))), nil },
		".disk/info":         func() (*content, error) { return contentOf([]byte("Muster's installer\n")), nil },
	} {
		from, err := open()
		if err != nil {
			return err
		}
		err = from.save(filepath.Join(tree, name))
		from.close()
		if err != nil {
			return err
		}
	}
	if err := s.buildBootImage(ctx, m, filepath.Join(tree, isoBootImage)); err != nil {
		return err
	}
	volume, err := iso9660.Create(file.New(to, false), 0, 0, isoSector, tree)
	if err != nil {
		return err
	}
	return volume.Finalize(iso9660.FinalizeOptions{RockRidge: true, VolumeIdentifier: "MUSTER", ElTorito: &iso9660.ElTorito{
		Entries: []*iso9660.ElToritoEntry{{Platform: iso9660.EFI, Emulation: iso9660.NoEmulation, BootFile: isoBootImage}},
	}})
}

// buildBootImage makes the FAT file system that UEFI takes its first program from.
func (s *Server) buildBootImage(ctx context.Context, m machine, path string) error {
	// El Torito can state the size of an image of less than 32 MiB. Debian's loaders need 4.
	const size = 12 << 20
	image, err := file.CreateFromPath(path, size)
	if err != nil {
		return err
	}
	defer image.Close()
	volume, err := fat16.Create(image, size, 0, 0, "MUSTER", true)
	if err != nil {
		return err
	}
	if err := volume.Mkdir("/EFI/BOOT"); err != nil {
		return err
	}
	a := architectureNamed(m.Architecture)
	for _, loader := range [][2]string{{api.InstallerShim, "boot" + a.efi + ".efi"}, {api.InstallerGRUBCD, a.grub()}} {
		from, err := s.openFromSource(ctx, m, loader[0])
		if err != nil {
			return err
		}
		defer from.close()
		to, err := volume.OpenFile("/EFI/BOOT/"+strings.ToUpper(loader[1]), os.O_CREATE|os.O_RDWR)
		if err != nil {
			return err
		}
		// Each write rewrites the allocation table.
		if _, err := io.CopyBuffer(to, from.reader(), make([]byte, 1<<20)); err != nil {
			return fmt.Errorf("adding the file %s, of %d bytes, to a boot image of %d: %w", loader[0], from.size, size, err)
		}
	}
	return nil
}
