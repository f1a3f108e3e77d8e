// Package baseline notes how a host is before a node first changes it, so that a wipe can put back what the node shares with
// the rest of the machine: kernel settings, and the standard directories of Kubernetes, containerd and CNI.
package baseline

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/network/podnet"
)

const (
	// kernelFile goes with a boot, as the settings do. The next boot's may be others.
	kernelFile = kubeconf.RunDir + "/baseline.json"

	pluginDir = "/opt/cni/bin"
	// shimSockets is shared by every containerd on a host. A shim that is killed leaves its socket, perhaps after containerd has forgotten the task.
	shimSockets = "/run/containerd/s"
	// aside is the ending under which containerd passes over a file.
	aside = ".before-muster"
)

// shared are the paths that a node's programs make unless they exist, each after those that it holds.
var shared = []string{
	kubeconf.KubeletDir, "/var/log/pods", "/var/log/containers", api.AuditLogDir, "/etc/muster",
	kubeconf.CNIConfDir, "/etc/cni", pluginDir, "/opt/cni", "/var/lib/cni/results", "/var/lib/cni/networks", "/var/lib/cni", "/run/cni", "/run/netns",
	shimSockets, "/run/containerd/fifo", "/run/containerd", "/etc/containerd/conf.d", "/etc/containerd",
	"/run/nri/nri.sock", "/run/nri", "/etc/cdi", "/run/cdi", "/run/mount",
	"/run/systemd/networkd.conf.d", "/run/systemd/network", "/run/systemd", "/run/NetworkManager/conf.d", "/run/NetworkManager",
}

// Machine is a host whose files are below Root.
type Machine struct {
	Root string
	// Dir is the node's directory, which keeps the notes.
	Dir string
	// OwnCNI is set if the cluster brings its own pod network.
	OwnCNI bool
}

// disk is what the shared directories held.
type disk struct {
	// Late notes were taken while the node was already running, and so have no Paths.
	Late  bool                   `json:"late,omitempty"`
	Paths map[string]fs.FileMode `json:"paths,omitempty"`
}

func (m Machine) at(parts ...string) string { return filepath.Join(m.Root, filepath.Join(parts...)) }

func (m Machine) diskFile() string { return filepath.Join(m.Dir, "baseline.json") }

// Take notes what has not been noted yet. Before the node has begun, it also sets aside the networks that containerd would
// take for the cluster's: it loads only the first by name.
func (m Machine) Take(begun bool) error {
	if err := noteOnce(m.at(kernelFile), m.readKernel); err != nil {
		return err
	}
	if err := noteOnce(m.at(m.diskFile()), func() disk { return m.readDisk(begun) }); err != nil || begun {
		return err
	}
	for _, path := range m.entries(kubeconf.CNIConfDir) {
		if m.displacesNetwork(path) {
			if err := os.Rename(m.at(path), m.at(path+aside)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m Machine) readDisk(late bool) disk {
	if late {
		return disk{Late: true}
	}
	was := disk{Paths: map[string]fs.FileMode{}}
	for _, path := range slices.Concat(shared, m.entries(kubeconf.CNIConfDir), m.entries(pluginDir), m.podRecords()) {
		if info, err := os.Lstat(m.at(path)); err == nil {
			was.Paths[strings.TrimSuffix(path, aside)] = info.Mode()
		}
	}
	return was
}

func (m Machine) displacesNetwork(path string) bool {
	return slices.Contains([]string{".conf", ".conflist", ".json"}, filepath.Ext(path)) && (m.OwnCNI || filepath.Base(path) < podnet.ConfFile)
}

// podRecords are the pods' network namespaces, and the runtime's records of them.
func (m Machine) podRecords() []string {
	namespaces := slices.DeleteFunc(m.entries("/run/netns"), func(path string) bool { return !strings.HasPrefix(filepath.Base(path), "cni-") })
	return append(namespaces, m.entries("/var/lib/cni/results")...)
}

func (m Machine) entries(dir string) (paths []string) {
	entries, _ := os.ReadDir(m.at(dir))
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	return paths
}

// Restore puts back what Take has noted. The node's programs must have stopped, and its links be gone. It may be run again.
func (m Machine) Restore(erase func(path string) error) error {
	if was, noted := recall[kernel](m.at(kernelFile)); noted {
		// A bridge that has come since is Docker's, say, which would stop working without forwarding.
		others := !m.OwnCNI && slices.ContainsFunc(m.bridges(), func(name string) bool { return !slices.Contains(was.Bridges, name) })
		if err := m.restoreKernel(was, others); err != nil {
			return err
		}
	}
	if _, err := os.Stat(m.at(m.diskFile())); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	was, noted := recall[disk](m.at(m.diskFile()))
	was.Late = was.Late || !noted
	return m.restoreDisk(was, erase)
}

func (m Machine) restoreDisk(was disk, erase func(path string) error) error {
	added := m.podRecords()
	for _, path := range m.entries(kubeconf.CNIConfDir) {
		if !strings.HasSuffix(path, aside) && (m.OwnCNI || !was.Late && m.displacesNetwork(path)) {
			added = append(added, path)
		}
	}
	if m.OwnCNI && !was.Late {
		added = append(added, m.entries(pluginDir)...)
	}
	for _, path := range added {
		if _, had := was.Paths[path]; had {
			continue
		}
		// Erasing a link would empty what it leads to.
		if os.Remove(m.at(path)) != nil {
			if err := erase(m.at(path)); err != nil {
				return err
			}
		}
	}
	for _, path := range m.entries(kubeconf.CNIConfDir) {
		if original, setAside := strings.CutSuffix(path, aside); setAside {
			if err := os.Rename(m.at(path), m.at(original)); err != nil {
				return err
			}
		}
	}
	for _, path := range append(m.entries(shimSockets), shared...) {
		mode, had := was.Paths[path]
		info, err := os.Lstat(m.at(path))
		switch {
		case had && mode.IsDir() && err != nil && !strings.HasPrefix(path, "/run/"):
			if err := errors.Join(os.MkdirAll(m.at(path), 0o755), os.Chmod(m.at(path), mode)); err != nil {
				return err
			}
		case !had && err == nil && (info.IsDir() || isDeadSocket(m.at(path), info)):
			// One that is not empty is in use by something else.
			_ = os.Remove(m.at(path))
		}
	}
	return nil
}
