package guest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/muster/muster/internal/lab/cgroup"
)

// borrowed is what a machine sees of the real one, where that has it.
var borrowed = []string{
	"/bin", "/sbin", "/lib", "/lib64",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/protocols", "/etc/services", "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/iproute2",
}

// mounter builds a machine's mounts under its disk. After the first failure it does nothing.
type mounter struct {
	disk Disk
	err  error
}

func (m *mounter) root() {
	m.check(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	m.mount(string(m.disk), "/", "", unix.MS_BIND, "")
	m.mount("", "/", "", unix.MS_BIND|unix.MS_REMOUNT, "") // sheds the nosuid and nodev of a /tmp
	entries, err := os.ReadDir("/usr")
	m.check(err)
	for _, entry := range entries {
		if entry.Name() != "local" {
			m.borrow("/usr/" + entry.Name())
		}
	}
	for _, path := range borrowed {
		m.borrow(path)
	}
	m.mount("/dev", "/dev", "", unix.MS_BIND|unix.MS_REC, "")
	m.mount("tmpfs", "/dev/shm", "tmpfs", 0, "")
	m.mount("tmpfs", "/run", "tmpfs", 0, "mode=755")
}

// kernel mounts /proc and /sys so that a machine can change no setting of the real kernel's but its own network's.
func (m *mounter) kernel() {
	m.mount("proc", "/proc", "proc", 0, "")
	m.mount("sysfs", "/sys", "sysfs", 0, "")
	m.mount("", "/sys", "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	entries, err := os.ReadDir(m.disk.Path("/proc/sys"))
	m.check(err)
	for _, entry := range entries {
		if path := "/proc/sys/" + entry.Name(); entry.Name() != "net" {
			m.readOnly(m.disk.Path(path), path)
		}
	}
	standIns := map[string]string{
		// The kubelet insists on these, one of which has the kernel panic on an oops.
		"sys/kernel/panic": "10", "sys/kernel/panic_on_oops": "1", "sys/vm/overcommit_memory": "1", "sys/vm/panic_on_oom": "0",
		"sys/kernel/keys/root_maxkeys": "1000000", "sys/kernel/keys/root_maxbytes": "25000000",

		"sys/kernel/random/boot_id": string(uuid.NewUUID()),
		"swaps":                     "Filename\tType\tSize\tUsed\tPriority",
		"sysrq-trigger":             "",
	}
	for name, content := range standIns {
		if _, err := os.Stat(m.disk.Path("/proc/" + name)); err == nil && m.err == nil {
			file := "/run/lab/" + filepath.Base(name)
			m.check(m.disk.Write(file, content+"\n", 0o644))
			m.mount(m.disk.Path(file), "/proc/"+name, "", unix.MS_BIND, "")
		}
	}
}

func (m *mounter) cgroups(hierarchies []string) {
	if hierarchies[0] == cgroup.Unified {
		m.mount("cgroup2", cgroup.Root, "cgroup2", 0, "")
		return
	}
	m.mount("tmpfs", cgroup.Root, "tmpfs", 0, "mode=755")
	for _, controllers := range hierarchies {
		name, named := strings.CutPrefix(controllers, "name=")
		if named {
			controllers = "none," + controllers
		}
		dir := filepath.Join(cgroup.Root, name)
		m.check(os.Mkdir(m.disk.Path(dir), 0o755))
		m.mount("cgroup", dir, "cgroup", 0, controllers)
		for alias := range strings.SplitSeq(name, ",") {
			if alias != name {
				m.check(os.Symlink(name, m.disk.Path(filepath.Join(cgroup.Root, alias))))
			}
		}
	}
}

// pivot leaves the real machine's mounts behind, so that a lab keeps none of them busy.
func (m *mounter) pivot() {
	for _, step := range []func() error{
		func() error { return unix.Chdir(string(m.disk)) },
		func() error { return os.NewSyscallError("pivot_root", unix.PivotRoot(".", ".")) },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return unix.Chdir("/") },
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") },
	} {
		if m.err == nil {
			m.err = step()
		}
	}
}

func (m *mounter) borrow(path string) {
	info, err := os.Stat(path)
	if err != nil || m.err != nil {
		return
	}
	if link, err := os.Readlink(path); err == nil && filepath.Dir(path) == "/" {
		_ = os.Symlink(link, m.disk.Path(path)) // there already after the first boot
		return
	}
	if info.IsDir() {
		m.check(os.MkdirAll(m.disk.Path(path), 0o755))
	} else {
		m.check(m.disk.Write(path, "", 0o644))
	}
	m.readOnly(path, path)
}

func (m *mounter) readOnly(source, target string) {
	m.mount(source, target, "", unix.MS_BIND, "")
	m.mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
}

func (m *mounter) mount(source, target, kind string, flags uintptr, options string) {
	if m.err != nil {
		return
	}
	if err := unix.Mount(source, m.disk.Path(target), kind, flags, options); err != nil {
		m.err = fmt.Errorf("mounting %s: %w", target, err)
	}
}

func (m *mounter) check(err error) { m.err = cmp.Or(m.err, err) }
