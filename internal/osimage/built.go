package osimage

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/osimage/debian"
)

const noteFile = "disk.json"

// note describes the compressed disk that lies beside it, for as long as the raw one has not been modified.
type note struct {
	packed
	Modified time.Time `json:"modified"`
}

// PackBuilt compresses the disk in a built directory, so that Add need not.
func PackBuilt(ctx context.Context, dir string, progress io.Writer) error {
	raw := filepath.Join(dir, debian.DiskFile)
	info, err := os.Stat(raw)
	if err != nil {
		return err
	}
	disk, err := Source{Disk: raw}.pack(ctx, dir, progress)
	if err != nil {
		return err
	}
	content, err := json.Marshal(note{packed: disk, Modified: info.ModTime()})
	if err != nil {
		return err
	}
	return durable.Write(filepath.Join(dir, noteFile), content, 0o644)
}

// packedIn returns what PackBuilt has left. The raw disk need not have been carried along.
func packedIn(dir string) (packed, bool) {
	var n note
	content, err := os.ReadFile(filepath.Join(dir, noteFile))
	if dir == "" || err != nil || json.Unmarshal(content, &n) != nil {
		return packed{}, false
	}
	n.path = filepath.Join(dir, packedFile)
	if raw, err := os.Stat(filepath.Join(dir, debian.DiskFile)); err == nil && (!raw.ModTime().Equal(n.Modified) || raw.Size() != n.RawSize) {
		return packed{}, false
	}
	info, err := os.Stat(n.path)
	return n.packed, err == nil && info.Size() == n.Size
}
