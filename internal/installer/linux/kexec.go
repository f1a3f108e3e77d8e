//go:build linux

package linux

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/installer/disks"
	"github.com/muster/muster/internal/installer/linux/bootconfig"
)

// Load uses kexec_file_load, which checks the kernel's signature and so is allowed under Secure Boot.
func (m *machine) Load(ctx context.Context, disk api.Disk) error {
	m.loaded = false
	device, err := m.find(disk)
	if err != nil {
		return err
	}
	all, err := disks.Partitions(ctx, device)
	if err != nil {
		return err
	}
	var systems []fs.FS
	for _, partition := range all {
		// The data partition is a tenant's to write, and has no say in what boots.
		if partition.Name == disks.DataLabel {
			continue
		}
		if files, unmount, err := mountToRead(ctx, partition); err == nil {
			defer unmount()
			systems = append(systems, files)
		}
	}
	entry, err := bootconfig.Default(systems)
	if err != nil {
		return err
	}
	kernel, err := join(entry.Partition, entry.Kernel)
	if err != nil {
		return err
	}
	defer kernel.Close()
	initrd, err := join(entry.Partition, entry.Initrds...)
	if err != nil {
		return err
	}
	defer initrd.Close()
	flags := 0
	if len(entry.Initrds) == 0 {
		flags = unix.KEXEC_FILE_NO_INITRAMFS
	}
	// GRUB names the kernel in this way, and dracut's check for FIPS needs it.
	commandLine := "BOOT_IMAGE=/" + entry.Kernel + " " + entry.CommandLine
	if err := unix.KexecFileLoad(int(kernel.Fd()), int(initrd.Fd()), commandLine, flags); err != nil {
		return fmt.Errorf("the kernel refuses to load %s: %w", entry.Kernel, err)
	}
	m.loaded = true
	m.log.Info("loaded the new system's kernel", "kernel", entry.Kernel)
	return nil
}

// join returns a file in memory with the content of several, each at a multiple of four bytes as initrds must be.
func join(files fs.FS, names ...string) (*os.File, error) {
	joined, err := os.CreateTemp("", "")
	if err != nil {
		return nil, err
	}
	defer os.Remove(joined.Name())
	defer joined.Close()
	var end int64
	for _, name := range names {
		part, err := files.Open(name)
		if err != nil {
			return nil, err
		}
		start := (end + 3) &^ 3
		length, err := io.Copy(io.NewOffsetWriter(joined, start), part)
		if _ = part.Close(); err != nil {
			return nil, err
		}
		end = start + length
	}
	// The kernel reads no file that is open for writing.
	return os.Open(joined.Name())
}
