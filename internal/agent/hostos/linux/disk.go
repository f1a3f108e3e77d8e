//go:build linux

package linux

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/volumes"
	"github.com/muster/muster/internal/durable"
)

// Exists implements hostos.OS. A path that cannot be looked at counts as there.
func (h *Host) Exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Read implements hostos.OS.
func (h *Host) Read(path string) []byte {
	content, _ := os.ReadFile(path)
	return content
}

// Write implements hostos.OS.
func (h *Host) Write(path string, content []byte) error { return durable.Write(path, content, 0o600) }

// Erase implements hostos.OS.
func (h *Host) Erase(path string) error { return erase(path) }

// Configure implements hostos.OS.
func (h *Host) Configure(path string, config hostos.Configuration) error { return config.Write(path) }

// CountVolumes implements hostos.OS.
func (h *Host) CountVolumes() (int32, error) { return volumes.CountDirectories(volumes.Dir) }

// Render implements hostos.OS.
func (h *Host) Render(render func() map[string][]byte, dirs ...string) (err error) {
	files := render()
	for _, dir := range dirs {
		err = errors.Join(err, prune(dir, files))
	}
	return errors.Join(err, writeFiles(files))
}

func writeFiles(files map[string][]byte) error {
	for path, content := range files {
		if err := durable.Write(path, content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// prune removes the files below dir that are not wanted, and the directories that this leaves empty. It follows no link.
func prune(dir string, wanted map[string][]byte) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); entry.IsDir() {
			err = errors.Join(err, prune(path, wanted))
			_ = os.Remove(path)
		} else if _, stays := wanted[path]; !stays {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
