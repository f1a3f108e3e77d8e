package manager

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/manager/backup"
)

// backUpFormat keeps the last state of the store in a format that it is about to leave: the way back to an older Muster.
func (p *parts) backUpFormat(ctx context.Context, format int) error {
	path := filepath.Join(p.Dir.path, fmt.Sprintf("format-%d.backup", format))
	file, err := backup.Take(ctx, p.Backend, p.records.Keys())
	if err == nil {
		err = durable.Write(path, file, 0o600)
	}
	if err != nil {
		return fmt.Errorf("backing it up to %s first: %w", path, err)
	}
	p.Log.Info("backed the store up before its format is raised", "file", path)
	return nil
}
