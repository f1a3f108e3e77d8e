//go:build linux

package linux

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// sharedCNIDir is where a tenant's own CNI installs itself.
const sharedCNIDir = "/opt/cni/bin"

var hostCNIDirs = []string{sharedCNIDir, "/usr/lib/cni", "/usr/libexec/cni"}

// HasFile implements hostos.OS. It reads a file only the first time.
func (h *Host) HasFile(digest string) bool {
	// Every download begins with this question.
	h.swept.Do(func() { durable.RemovePartial(string(h.files)) })
	if !h.files.Has(digest) {
		return false
	}
	if _, verified := h.verified.Load(digest); verified {
		return true
	}
	err := h.files.Verify(digest)
	if err == nil {
		h.verified.Store(digest, true)
	} else if path, _ := h.files.Path(digest); errors.Is(err, blob.ErrMismatch) {
		_ = os.Remove(path)
	}
	return err == nil
}

// PutFile implements hostos.OS.
func (h *Host) PutFile(digest string, content io.Reader) error {
	err := h.files.Put(digest, content)
	if err == nil {
		h.verified.Store(digest, true)
	}
	return err
}

// KeepFiles implements hostos.OS.
func (h *Host) KeepFiles(files []api.ReleaseFile) error {
	wanted := map[string]bool{}
	for _, file := range files {
		wanted[file.Digest] = true
	}
	err := h.files.Prune(wanted)
	if len(wanted) == 0 {
		_ = os.Remove(string(h.files))
	}
	return err
}

// Installed implements hostos.OS.
func (h *Host) Installed() map[string]string {
	digests := map[string]string{}
	_ = fs.WalkDir(os.DirFS(h.binDir()), ".", func(name string, _ fs.DirEntry, _ error) error {
		if dir, file := filepath.Split(h.Executable(name)); filepath.Clean(dir) == string(h.files) && !strings.HasSuffix(name, ".new") {
			digests[name] = "sha256:" + file
		}
		return nil
	})
	return digests
}

func (h *Host) cniDir() string { return filepath.Join(h.binDir(), "cni") }

// Install implements hostos.OS. What the Release lacks comes from the host.
func (h *Host) Install(node *protocol.Node, own []string) error {
	targets := map[string]string{}
	for _, name := range own {
		targets[name] = h.executable
	}
	for _, file := range node.Release.Files {
		path, err := h.files.Path(file.Digest)
		if err != nil || !filepath.IsLocal(file.Name) {
			return fmt.Errorf("the Release %s names the file %q badly; delete the Release and add it again", node.Release.Version, file.Name)
		}
		targets[file.Name] = path
	}
	needed := []string{"containerd", "ctr", "containerd-shim-runc-v2", "runc", "cni/loopback"}
	// A tenant's own CNI may build on these too, as Flannel does, but need not.
	for _, name := range []string{"cni/bridge", "cni/host-local", "cni/portmap"} {
		if !node.Network.OwnCNI || h.hostProgram(name) != "" {
			needed = append(needed, name)
		}
	}
	if node.Self.IsGateway() {
		needed = nil
	}
	var missing []string
	for _, name := range needed {
		if targets[name] == "" {
			targets[name] = h.hostProgram(name)
		}
		if targets[name] == "" {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("neither Release %s nor the host has %s. Install the packages containerd, runc and containernetworking-plugins on the host",
			node.Release.Version, strings.Join(missing, ", "))
	}
	if err := addOnPaths.note(h.addOnNote()); err != nil {
		return err
	}
	if node.Network.OwnCNI {
		if err := link(h.executable, kubeconf.OwnBinary); err != nil {
			return err
		}
	}
	for name, target := range targets {
		old, _ := os.Readlink(filepath.Join(h.binDir(), name))
		if err := link(target, filepath.Join(h.binDir(), name)); err != nil {
			return err
		}
		// An upgrade would otherwise leave each earlier Release on the disk.
		if filepath.Dir(old) == string(h.files) && !slices.Contains(own, name) && !slices.Contains(slices.Collect(maps.Values(targets)), old) {
			_ = os.Remove(old)
		}
		plugin, isPlugin := strings.CutPrefix(name, "cni/")
		if _, err := os.Lstat(filepath.Join(sharedCNIDir, plugin)); isPlugin && node.Network.OwnCNI && errors.Is(err, fs.ErrNotExist) {
			if err := link(filepath.Join(h.binDir(), name), filepath.Join(sharedCNIDir, plugin)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *Host) hostProgram(name string) string {
	dirs := filepath.SplitList(supervisor.SystemPath)
	if strings.HasPrefix(name, "cni/") {
		dirs = hostCNIDirs
	}
	for _, dir := range dirs {
		path := filepath.Join(dir, filepath.Base(name))
		target, _ := os.Readlink(path)
		if _, err := os.Stat(path); err == nil && !strings.HasPrefix(target, h.binDir()) {
			return path
		}
	}
	return ""
}

// link replaces a symbolic link in one step, since a running containerd may follow it at any moment.
func link(target, path string) error {
	if old, _ := os.Readlink(path); old == target {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	_ = os.Remove(path + ".new")
	if err := os.Symlink(target, path+".new"); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
