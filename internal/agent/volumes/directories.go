package volumes

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/durable"
)

// abandonedDir has an empty file for each retained volume whose PersistentVolume the tenant has deleted.
// Any other directory that no PersistentVolume names, as after a restore from an older snapshot, is still somebody's data.
const abandonedDir = ".abandoned"

// CountDirectories returns the number of volumes in dir that the tenant has not abandoned.
func CountDirectories(dir string) (count int32, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	for _, entry := range entries {
		if _, unmarked := os.Lstat(filepath.Join(dir, abandonedDir, entry.Name())); strings.HasPrefix(entry.Name(), volumePrefix) && unmarked != nil {
			count++
		}
	}
	return count, err
}

func abandon(dir, volume string) error {
	if _, err := os.Lstat(filepath.Join(dir, volume)); err != nil {
		return nil
	}
	return errors.Join(durable.MkdirAll(filepath.Join(dir, abandonedDir), 0o700), durable.Write(filepath.Join(dir, abandonedDir, volume), nil, 0o600))
}

// reclaim is for a volume that has come back, as with a restore.
func reclaim(dir, volume string) {
	if os.Remove(filepath.Join(dir, abandonedDir, volume)) == nil {
		_ = durable.Sync(filepath.Join(dir, abandonedDir))
	}
}
