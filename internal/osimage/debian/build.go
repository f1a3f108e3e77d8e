// Package debian makes Debian's disk, and the files that boot the installer, from Debian's packages. It uses no loop device.
package debian

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// What Build leaves in its directory.
const (
	DiskFile     = "disk.raw"
	InstallerDir = "installer"
)

// Options say what to build, and from what.
type Options struct {
	// Dir gets DiskFile and InstallerDir.
	Dir string
	// Mirrors are URLs, or whole lines of a sources.list. With neither these nor Packages, Debian's own are used.
	Mirrors []string
	// Packages is a directory of .deb files to use in place of a mirror. SavePackages is one to fill for that.
	Packages, SavePackages string
	// Include names more packages for the disk.
	Include []string
	// SectorSize is 512 or 4096.
	SectorSize int
	// NoFirmware leaves out what Debian has in non-free-firmware.
	NoFirmware    bool
	InstallerOnly bool
	// Step is told what is being done.
	Step func(string)
}

type builder struct {
	Options
	work string
}

// Build replaces the files in Dir, once all the new ones are made.
func Build(ctx context.Context, options Options) (err error) {
	if err := cmp.Or(options.Check(), options.checkMachine()); err != nil {
		return err
	}
	b := builder{Options: options}
	if b.Dir, err = filepath.Abs(b.Dir); err != nil {
		return err
	}
	if err := os.MkdirAll(b.Dir, 0o755); err != nil {
		return err
	}
	// apt and mmdebstrap split their arguments at spaces, so the work is not done under a path that the user chose.
	if b.work, err = os.MkdirTemp("/var/tmp", "muster-image-"); err != nil {
		return err
	}
	made, err := os.MkdirTemp(b.Dir, ".partial-")
	// A bootstrap that was cut off may have left /dev or /proc mounted.
	defer run(context.WithoutCancel(ctx), "rm", "-rf", "--one-file-system", "--", b.work, made) //nolint:errcheck // nothing depends on it
	if err = errors.Join(err, os.Chmod(b.work, 0o755)); err != nil {
		return err
	}
	if err := b.makeAll(ctx, made); err != nil {
		return err
	}
	return moveFiles(made, b.Dir)
}

func (b *builder) makeAll(ctx context.Context, dir string) error {
	if b.Packages != "" {
		if err := b.indexPackages(ctx); err != nil {
			return err
		}
	}
	if err := b.makeInstaller(ctx, filepath.Join(dir, InstallerDir)); err != nil || b.InstallerOnly {
		return err
	}
	return b.makeDisk(ctx, filepath.Join(dir, DiskFile))
}

// moveFiles replaces only files of the same names, so whatever else the user keeps there stays.
func moveFiles(from, to string) error {
	entries, err := os.ReadDir(from)
	err = errors.Join(err, os.MkdirAll(to, 0o755))
	for _, entry := range entries {
		move := os.Rename
		if entry.IsDir() {
			move = moveFiles
		}
		err = errors.Join(err, move(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())))
	}
	return err
}

// Check returns what is wrong with the options themselves.
func (o Options) Check() error {
	switch {
	case o.Dir == "":
		return errors.New("name the directory to build in")
	case o.SectorSize != 512 && o.SectorSize != 4096:
		return fmt.Errorf("--sector-size is %d; it must be 512 or 4096", o.SectorSize)
	case o.Packages != "" && (len(o.Mirrors) > 0 || o.SavePackages != ""):
		return errors.New("--packages takes the place of a mirror; leave out --mirror and --save-packages")
	case o.InstallerOnly && len(o.Include) > 0:
		return errors.New("--include is for the disk, and --installer-only makes none; leave out one of them")
	}
	return o.checkSources()
}

func (o Options) checkMachine() error {
	switch {
	case runtime.GOOS != "linux" || runtime.GOARCH != "amd64":
		return errors.New("building an image runs Debian's programs for x86-64; run this on an x86-64 Linux machine")
	case os.Geteuid() != 0:
		return errors.New("building an image takes root, to install packages in a directory; run this with sudo")
	}
	var programs, packages []string
	for _, need := range []struct {
		program, from string
		needed        bool
	}{
		{"mmdebstrap", "mmdebstrap debian-archive-keyring", true},
		{"apt-ftparchive", "apt-utils", o.Packages != ""},
		{"mke2fs", "e2fsprogs", !o.InstallerOnly},
		{"mkfs.vfat", "dosfstools", !o.InstallerOnly},
		{"mcopy", "mtools", !o.InstallerOnly},
	} {
		if _, err := exec.LookPath(need.program); need.needed && err != nil {
			programs, packages = append(programs, need.program), append(packages, need.from)
		}
	}
	if programs != nil {
		return fmt.Errorf("building an image needs %s; on Debian or Ubuntu, run `apt-get install %s`", strings.Join(programs, ", "), strings.Join(packages, " "))
	}
	return nil
}
