package hostos

import (
	"context"
	"io"
)

// Snapshots moves snapshots of etcd between a host and a manager. A transfer can take far longer than a plan stands,
// so it outlives the Run that began it, for as long as the plans that follow ask for the same. It has ended before a Wipe.
type Snapshots interface {
	// SendSnapshot has what write writes taken to a manager, unless that is under way or done. It returns at once,
	// with the failure that persists, if any. Each new attempt uses the write of the latest call.
	SendSnapshot(name string, write func(context.Context, io.Writer) error) (problem string)
	// FetchSnapshot hands keep the file that etcd is to be restored from, or joins the call that is doing so, and waits.
	// Reading a file that does not match its digest ends in an error.
	FetchSnapshot(ctx context.Context, digest string, keep func(io.Reader) error) error
}
