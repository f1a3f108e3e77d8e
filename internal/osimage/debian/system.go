package debian

import (
	"context"
	"os"
	"slices"
	"strings"
)

// systemPackages make a plain server. It has no container runtime, since the Release brings one.
var systemPackages = []string{
	"linux-image-amd64", "initramfs-tools", "zstd", "shim-signed", "grub-efi-amd64-signed", "grub-pc-bin",
	"systemd-sysv", "systemd-resolved", "systemd-timesyncd", "libpam-systemd", "dbus", "udev", "kmod", "apparmor", "e2fsprogs", "fdisk",
	"openssh-server", "login", "sudo", "ca-certificates", "netbase", "curl", "iproute2", "iputils-ping", "procps", "less", "nftables", "iptables",
}

// The last console gets the messages of init, and a BMC can show a serial one.
const (
	consoles     = "console=tty0 console=ttyS0,115200"
	kernelQuiet  = "quiet"
	excludedDocs = "path-exclude=/usr/share/man/*\npath-exclude=/usr/share/info/*\npath-exclude=/usr/share/locale/*\n" +
		"path-exclude=/usr/share/doc/*\npath-include=/usr/share/doc/*/copyright"
)

// initrdFiles must be in place before the kernel is installed. The hook only adds modules, and udev loads those that the machine needs.
var initrdFiles = map[string]string{
	"/etc/initramfs-tools/conf.d/muster": "MODULES=list\nRESUME=none\n",
	"/etc/initramfs-tools/hooks/muster": "#!/bin/sh\n[ \"$1\" != prereqs ] || exit 0\n. /usr/share/initramfs-tools/hook-functions\n" +
		"manual_add_modules ext4 crc32c_generic usbhid hid-generic " + strings.Join(diskModules, " ") + "\n",
}

// makeSystem returns the tree of the root file system, whose UUID it is told.
func (b *builder) makeSystem(ctx context.Context, uuid string) (tree, error) {
	early := tree(b.work + "/early")
	if err := early.writeAll(initrdFiles); err != nil {
		return "", err
	}
	root, err := b.bootstrap(ctx, "system", "apt", slices.Concat(systemPackages, b.Include),
		"--dpkgopt="+excludedDocs, "--essential-hook=cp -r "+early.path("etc")+` "$1"`)
	if err != nil {
		return "", err
	}
	// mmdebstrap copies the builder's name and resolvers, and sshd's package makes keys that every host would share.
	for _, name := range root.find("/etc/hostname", "/etc/resolv.conf", "/etc/machine-id", "/var/lib/dbus/machine-id", "/etc/ssh/ssh_host_*",
		"/var/lib/systemd/random-seed", "/var/cache/apt/*.bin", "/etc/apt/sources.list") {
		if err := os.Remove(root.path(name)); err != nil {
			return "", err
		}
	}
	if err := os.Symlink("../run/systemd/resolve/stub-resolv.conf", root.path("/etc/resolv.conf")); err != nil {
		return "", err
	}
	if err := root.writeAll(b.systemFiles(uuid)); err != nil {
		return "", err
	}
	if err := root.run(ctx, "systemctl", "--root=/", "enable", "systemd-networkd", "systemd-resolved", "systemd-timesyncd", "ssh"); err != nil {
		return "", err
	}
	// A host is patched by installing another Image.
	return root, root.run(ctx, "systemctl", "--root=/", "disable", "apt-daily.timer", "apt-daily-upgrade.timer")
}

func (b *builder) systemFiles(uuid string) map[string]string {
	return map[string]string{
		"/etc/machine-id": "",
		"/etc/hosts":      "127.0.0.1 localhost\n::1 localhost\n",
		"/etc/fstab":      "UUID=" + uuid + " / ext4 defaults 0 1\n",
		// The builder's mirror may have a password in its URL, and tenants are root on these hosts.
		"/etc/apt/sources.list":              strings.Join(ownSources(b.components()), "\n") + "\n",
		"/etc/ssh/sshd_config.d/muster.conf": "PasswordAuthentication no\n",
		// Debian makes keys only on a first boot, and one with an empty machine-id does not count as that.
		"/etc/systemd/system/sshd-keygen.service.d/muster.conf": "[Unit]\nConditionFirstBoot=\nConditionPathExistsGlob=!/etc/ssh/ssh_host_*_key\n",
		// An empty file masks this generator, which would open sshd on vsock, and complains at each boot where there is none.
		"/etc/systemd/system-generators/systemd-ssh-generator": "",
		// update-grub writes grub.cfg anew from these when a kernel is installed.
		"/etc/default/grub.d/muster.cfg": "GRUB_TIMEOUT=0\nGRUB_CMDLINE_LINUX=\"" + consoles + "\"\nGRUB_CMDLINE_LINUX_DEFAULT=" + kernelQuiet + "\n",
	}
}

func (t tree) writeAll(files map[string]string) error {
	for name, content := range files {
		if err := t.write(name, content); err != nil {
			return err
		}
	}
	return nil
}
