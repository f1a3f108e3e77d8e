//go:build linux

package linux

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/protocol"
)

const (
	self = "/proc/self/exe"
	// workerName is the name that init starts its worker by.
	workerName = "muster-installer"
)

// RunIfInit never returns in an installer's initramfs, if this process is init or its worker. Anywhere else it returns at once.
func RunIfInit(stderr io.Writer) {
	isInit := os.Getpid() == 1
	if !isInit && (os.Getppid() != 1 || os.Args[0] != workerName) || !inInstallerInitramfs() {
		return
	}
	if isInit {
		supervise(stderr)
	}
	fmt.Fprintln(stderr, "error:", work(stderr))
	os.Exit(1)
}

// inInstallerInitramfs is false on a system that has a disk as its root, and in any container, even one whose root is in memory.
func inInstallerInitramfs() bool {
	if _, err := os.Stat(protocol.InstallerConfigFile); err != nil {
		return false
	}
	var root unix.Statfs_t
	if unix.Statfs("/", &root) != nil || uint32(root.Type) != unix.TMPFS_MAGIC && uint32(root.Type) != unix.RAMFS_MAGIC {
		return false
	}
	if _, err := os.Stat("/proc/self"); err != nil && mount("proc", "/proc") != nil {
		return false
	}
	// The kernel gives the first PID namespace this inode, and lets nobody mount another rootfs.
	const firstPIDNamespace = "pid:[4026531836]"
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	mounts, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != "/", false })
	return namespace == firstPIDNamespace && len(mounts) == 1 && mounts[0].FSType == "rootfs"
}

func mount(kind, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(kind, dir, kind, unix.MS_NOSUID, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", dir, err)
	}
	return nil
}

// prepareRoot makes what programs expect of a system.
func prepareRoot() error {
	err := errors.Join(mount("sysfs", "/sys"), mount("devtmpfs", "/dev"), mount("tmpfs", "/run"))
	for _, dir := range []string{"/etc", "/tmp", "/run/modprobe.d"} {
		err = errors.Join(err, os.MkdirAll(dir, 0o755))
	}
	// Without /etc/mtab, e2fsprogs cannot tell whether a file system is mounted.
	_ = os.Symlink("/proc/self/mounts", "/etc/mtab")
	return errors.Join(err,
		// modprobe then returns only when a controller's disks are known.
		os.WriteFile("/run/modprobe.d/muster.conf", []byte("options scsi_mod scan=sync\noptions bonding max_bonds=0\n"), 0o644),
		// Only the uplink is to be used, though every card is up.
		os.WriteFile("/proc/sys/net/ipv4/conf/all/arp_ignore", []byte("1"), 0),
		os.WriteFile("/proc/sys/net/ipv6/conf/default/accept_ra", []byte("0"), 0),
	)
}
