package simulated

import (
	"io"
	"maps"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

const dir = "/simulated/node"

// disk is a host's files. The world's lock covers it.
type disk struct {
	// fetched are the digests of the Releases' files, and installed has them by their programs' names.
	fetched   map[string]bool
	installed map[string]string
	// files are by path. Those that only programs read are empty, or left out.
	files map[string][]byte
	// directories are the local volumes, by their claims' names.
	directories       map[string]bool
	reportDirectories func(count int32)
}

func newDisk(fetched map[string]bool) disk {
	return disk{fetched: fetched, installed: map[string]string{}, files: map[string][]byte{dir: nil}, directories: map[string]bool{}}
}

// Dir implements hostos.OS.
func (h *Host) Dir() string { return dir }

// Exists implements hostos.OS.
func (h *Host) Exists(path string) bool {
	h.world.lock()
	defer h.world.unlock()
	_, exists := h.files[path]
	return exists
}

// Read implements hostos.OS.
func (h *Host) Read(path string) []byte {
	h.world.lock()
	defer h.world.unlock()
	return h.files[path]
}

// Write implements hostos.OS.
func (h *Host) Write(path string, content []byte) error {
	h.world.lock()
	defer h.world.unlock()
	h.files[path] = content
	return nil
}

// Erase implements hostos.OS.
func (h *Host) Erase(path string) error {
	h.world.lock()
	defer h.world.unlock()
	delete(h.files, path)
	return nil
}

// Render implements hostos.OS.
func (h *Host) Render(func() map[string][]byte, ...string) error { return nil }

// Configure implements hostos.OS.
func (h *Host) Configure(path string, _ hostos.Configuration) error { return h.Write(path, nil) }

// HasFile implements hostos.OS.
func (h *Host) HasFile(digest string) bool {
	h.world.lock()
	defer h.world.unlock()
	return h.fetched[digest]
}

// PutFile implements hostos.OS.
func (h *Host) PutFile(digest string, content io.Reader) error {
	_, err := io.Copy(io.Discard, content)
	h.world.lock()
	defer h.world.unlock()
	h.fetched[digest] = err == nil
	return err
}

// KeepFiles implements hostos.OS. A simulated disk has room for all.
func (h *Host) KeepFiles([]api.ReleaseFile) error { return nil }

// Install implements hostos.OS.
func (h *Host) Install(node *protocol.Node, _ []string) error {
	h.world.lock()
	defer h.world.unlock()
	for _, file := range node.Release.Files {
		h.installed[file.Name] = file.Digest
	}
	return nil
}

// Installed implements hostos.OS.
func (h *Host) Installed() map[string]string {
	h.world.lock()
	defer h.world.unlock()
	return maps.Clone(h.installed)
}

// Executable implements hostos.OS.
func (h *Host) Executable(name string) string {
	h.world.lock()
	defer h.world.unlock()
	return h.installed[name]
}

// CountVolumes implements hostos.OS.
func (h *Host) CountVolumes() (int32, error) { return int32(len(h.Volumes())), nil }

// DiscardUnfinishedEtcd implements hostos.OS.
func (h *Host) DiscardUnfinishedEtcd(string) error { return nil }

// KeepSnapshot implements hostos.OS.
func (h *Host) KeepSnapshot(_ string, fetch func() (io.Reader, error)) error {
	content, err := fetch()
	if err == nil {
		_, err = io.Copy(io.Discard, content)
	}
	return err
}

// RestoreEtcd implements hostos.OS.
func (h *Host) RestoreEtcd(config kubeconf.Config) error {
	return h.Write(config.EtcdData(config.Node.ControlPlane.Etcd.Data), nil)
}
