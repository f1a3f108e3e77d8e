package debian

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable"
)

const (
	shim       = "/usr/lib/shim/shimx64.efi.signed"
	signedGRUB = "/usr/lib/grub/x86_64-efi-signed/"
	// stage is the directory, inside the tree, that becomes the initramfs.
	stage = "/stage"
)

var installerPackages = []string{
	"linux-image-amd64", "shim-signed", "grub-efi-amd64-signed", "ipxe",
	"kmod", "e2fsprogs", "fdisk", "util-linux", "nvme-cli", "hdparm", "efibootmgr",
	"base-files", "coreutils", "cpio",
}

// installerPrograms are those that the installer runs.
var installerPrograms = []string{
	"/usr/sbin/modprobe", "/usr/sbin/mke2fs", "/usr/sbin/e2fsck", "/usr/sbin/resize2fs", "/usr/sbin/dumpe2fs", "/usr/sbin/e2label", "/usr/sbin/tune2fs",
	"/usr/sbin/sfdisk", "/usr/sbin/blkid", "/usr/sbin/wipefs", "/usr/sbin/blkdiscard", "/usr/sbin/nvme", "/usr/sbin/hdparm", "/usr/bin/efibootmgr",
}

// makeInstaller only unpacks packages, which is much quicker than installing them.
func (b *builder) makeInstaller(ctx context.Context, dir string) error {
	b.Step("Unpacking the installer's packages")
	root, err := b.bootstrap(ctx, "installer", "extract", installerPackages)
	if err != nil {
		return err
	}
	kernel, err := root.kernel()
	if err != nil {
		return err
	}
	for name, path := range map[string]string{
		api.InstallerKernel:  "/boot/vmlinuz-" + kernel,
		api.InstallerShim:    shim,
		api.InstallerGRUBNet: signedGRUB + "grubnetx64.efi.signed",
		api.InstallerGRUBCD:  signedGRUB + "gcdx64.efi.signed",
		api.InstallerIPXE:    "/usr/lib/ipxe/undionly.kpxe",
	} {
		if err := run(ctx, "install", "-D", "--mode=644", root.path(path), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	b.Step("Making the installer's initramfs")
	if err := root.stagePrograms(ctx); err != nil {
		return err
	}
	if err := root.stageModules(ctx, kernel); err != nil {
		return err
	}
	return durable.WriteFrom(filepath.Join(dir, api.InstallerInitramfs), 0o644, func(w io.Writer) error { return root.packStage(ctx, w) })
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

func (t tree) stagePrograms(ctx context.Context) error {
	for _, dir := range []string{"dev", "proc", "sys", "run", "tmp", "mnt", "usr/bin", "usr/sbin", "usr/lib", "usr/lib64"} {
		if err := t.run(ctx, "install", "-d", stage+"/"+dir); err != nil {
			return err
		}
		if name, merged := strings.CutPrefix(dir, "usr/"); merged {
			if err := os.Symlink(dir, t.path(stage+"/"+name)); err != nil {
				return err
			}
		}
	}
	if err := t.run(ctx, "mknod", "--mode=600", stage+"/dev/console", "c", "5", "1"); err != nil {
		return err
	}
	// kmod opens its decompressors, and threads open libgcc, only when they need them.
	files := slices.Concat(installerPrograms, t.find("/etc/mke2fs.conf", "/usr/lib/modprobe.d/*.conf",
		"/usr/lib/x86_64-linux-gnu/liblzma.so.?", "/usr/lib/x86_64-linux-gnu/libzstd.so.?", "/usr/lib/x86_64-linux-gnu/libgcc_s.so.?"))
	for _, program := range installerPrograms {
		libraries, err := output(t.command(ctx, "/lib64/ld-linux-x86-64.so.2", "--list", program))
		if err != nil {
			return err
		}
		for _, match := range libraryPath.FindAllStringSubmatch(libraries, -1) {
			files = append(files, "/usr"+strings.TrimPrefix(match[1], "/usr"))
		}
	}
	return t.stageFiles(ctx, files)
}

// stageFiles links files into the stage at their own paths. A symbolic link becomes the file that it leads to.
func (t tree) stageFiles(ctx context.Context, files []string) error {
	if len(files) == 0 {
		return nil
	}
	files = slices.Compact(slices.Sorted(slices.Values(files)))
	return t.run(ctx, append([]string{"cp", "--link", "--dereference", "--parents", "--target-directory=" + stage}, files...)...)
}

func (t tree) packStage(ctx context.Context, w io.Writer) error {
	var names strings.Builder
	err := filepath.WalkDir(t.path(stage), func(path string, _ os.DirEntry, err error) error {
		names.WriteString("." + strings.TrimPrefix(path, t.path(stage)) + "\n")
		return err
	})
	if err != nil {
		return err
	}
	packed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	if err != nil {
		return err
	}
	cmd := t.command(ctx, "cpio", "--create", "--format=newc", "--reproducible", "--owner=+0:+0", "--quiet", "--directory="+stage)
	cmd.Stdin, cmd.Stdout = strings.NewReader(names.String()), packed
	_, err = output(cmd)
	return errors.Join(err, packed.Close())
}
