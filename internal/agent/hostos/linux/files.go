//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/protocol"
)

const (
	// sharedCNIDir is where a tenant's own CNI installs itself.
	sharedCNIDir = "/opt/cni/bin"
	stallTimeout = time.Minute
)

var (
	hostCNIDirs = []string{sharedCNIDir, "/usr/lib/cni", "/usr/libexec/cni"}
	// ownPrograms are Muster's binary under other names.
	ownPrograms = []string{"balancer", "dns", "gateway", "jump"}
)

// Cache implements hostos.OS.
func (h *Host) Cache(ctx context.Context, release protocol.Release, manager hostos.Manager) error {
	wanted := map[string]bool{}
	for _, file := range release.Files {
		wanted[file.Digest] = true
	}
	if err := h.files.Prune(wanted, 0); err != nil {
		return err
	}
	for digest := range h.verified {
		h.verified[digest] = wanted[digest]
	}
	if len(wanted) == 0 {
		_ = os.Remove(string(h.files))
	}
	return h.fetch(ctx, release, manager, func() {})
}

// fetch gets the files that are missing or damaged. It calls fetching before each.
func (h *Host) fetch(ctx context.Context, release protocol.Release, manager hostos.Manager, fetching func()) error {
	for _, file := range release.Files {
		if !h.files.Has(file.Digest) || (!h.verified[file.Digest] && h.files.Verify(file.Digest) != nil) {
			fetching()
			if err := download(ctx, h.files, file.Digest, manager); err != nil {
				return fmt.Errorf("fetching %s of Release %s: %w", file.Name, release.Version, err)
			}
		}
		h.verified[file.Digest] = true
	}
	return nil
}

func download(ctx context.Context, into blob.Dir, digest string, manager hostos.Manager) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errors.New("the manager sent nothing for a minute")) })
	defer stall.Stop()
	content, err := manager.Fetch(ctx, digest)
	if err != nil {
		return err
	}
	defer content.Close()
	return into.Put(digest, watchedReader{content, stall})
}

type watchedReader struct {
	io.Reader
	stall *time.Timer
}

func (w watchedReader) Read(p []byte) (int, error) {
	w.stall.Reset(stallTimeout)
	return w.Reader.Read(p)
}

func (h *Host) cniDir() string { return filepath.Join(h.binDir(), "cni") }

// linkPrograms gives every program a name in the node's directory. What the Release lacks comes from the host.
func (h *Host) linkPrograms(node *protocol.Node) error {
	targets := map[string]string{}
	for _, name := range ownPrograms {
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
	for name, target := range targets {
		old, _ := os.Readlink(filepath.Join(h.binDir(), name))
		if err := link(target, filepath.Join(h.binDir(), name)); err != nil {
			return err
		}
		// An upgrade would otherwise leave each earlier Release on the disk.
		if filepath.Dir(old) == string(h.files) && !slices.Contains(ownPrograms, name) && !slices.Contains(slices.Collect(maps.Values(targets)), old) {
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
