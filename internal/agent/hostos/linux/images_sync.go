//go:build linux

package linux

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/muster/muster/internal/agent/pause"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/kubeconf"
)

func (h *Host) containerdRoot() string { return kubeconf.Host{Dir: h.Dir()}.ContainerdRoot() }

// securePause syncs the unpacked pause program, and writes it again if a power cut has blanked it. containerd syncs its record of
// a layer but not the files, and never unpacks a recorded layer again, so a second import would mend nothing.
func (h *Host) securePause() error {
	if h.pauseSecured.Load() {
		return nil
	}
	program, err := pause.Program(runtime.GOARCH)
	if err != nil {
		return err
	}
	found, _ := fs.Glob(os.DirFS(h.containerdRoot()), "io.containerd.snapshotter.v1.overlayfs/snapshots/*/fs/pause")
	for _, name := range found {
		path := filepath.Join(h.containerdRoot(), name)
		// Other images' layers and containers' own files are here too.
		beside, _ := os.ReadDir(filepath.Dir(path))
		if info, err := os.Lstat(path); err != nil || info.Mode() != 0o755 || info.Size() > int64(len(program)) || len(beside) != 1 {
			continue
		}
		if content, err := os.ReadFile(path); err == nil && len(bytes.Trim(content, "\x00")) == 0 {
			if err := durable.Write(path, program, 0o755); err != nil {
				return err
			}
		}
		for ; path != h.Dir(); path = filepath.Dir(path) {
			if err := durable.Sync(path); err != nil {
				return err
			}
		}
	}
	err = h.syncBlobs()
	h.pauseSecured.Store(err == nil)
	return err
}

// syncBlobs is for versions of containerd that sync an imported blob but not its name.
func (h *Host) syncBlobs() error {
	if err := durable.Sync(filepath.Join(h.containerdRoot(), "io.containerd.content.v1.content/blobs/sha256")); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
