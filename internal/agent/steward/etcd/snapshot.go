package etcd

import (
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/status"
)

const snapshotTimeout = 30 * time.Minute

// failure is the last error of some work, for another goroutine to read.
type failure struct{ text atomic.Pointer[string] }

func (f *failure) get() string {
	if text := f.text.Load(); text != nil {
		return *text
	}
	return ""
}

// keepSnapshotting tries until a manager has the snapshot.
func (s *steward) keepSnapshotting(ctx context.Context, last *failure) {
	for delay := eagerInterval; ctx.Err() == nil; delay = min(2*delay, time.Minute) {
		err := s.snapshot(ctx)
		if err == nil {
			last.text.Store(nil)
			return
		}
		if delay > time.Second {
			last.text.Store(new(err.Error()))
		}
		sleep(ctx, delay)
	}
}

func (s *steward) snapshot(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	leader := s.survey(ctx).leader()
	if leader == nil {
		return errors.New("etcd has no leader")
	}
	file, err := os.OpenFile(s.Scratch, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	// The open file lasts, and no crash leaves it on the disk.
	if err := os.Remove(s.Scratch); err != nil {
		return err
	}
	digest := sha256.New()
	if err := s.stream(ctx, leader, io.MultiWriter(file, digest)); err != nil {
		return fmt.Errorf("reading a snapshot from %s: %s", leader.Host, status.Convert(err).Message())
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return s.Upload(ctx, s.orders.Snapshot, fmt.Sprintf("sha256:%x", digest.Sum(nil)), io.NewSectionReader(file, 0, size))
}

func (s *steward) stream(ctx context.Context, from *member, to io.Writer) error {
	stream, err := pb.NewMaintenanceClient(s.conns[from.Host]).Snapshot(ctx, &pb.SnapshotRequest{})
	if err != nil {
		return err
	}
	packed := gzip.NewWriter(to)
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return packed.Close()
		}
		if err != nil {
			return err
		}
		if _, err := packed.Write(part.GetBlob()); err != nil {
			return err
		}
	}
}
