package hostos

import (
	"context"
	"io"
)

// Snapshots moves snapshots of etcd between a host and a manager.
type Snapshots interface {
	PutSnapshot(ctx context.Context, name, digest string, content *io.SectionReader) error
}
