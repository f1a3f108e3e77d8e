package etcd

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/status"
)

// writeSnapshot streams one from etcd. It has connections of its own, since it may outlive the Run that began it.
func (c Config) writeSnapshot(ctx context.Context, to io.Writer) error {
	s, err := connect(c)
	if err != nil {
		return err
	}
	defer s.close()
	found := s.survey(ctx)
	from := found.leader()
	if from == nil && c.Node.Steward.Orders.SnapshotWithoutLeader {
		from = found.furthest()
	}
	if from == nil {
		return errors.New("etcd has no leader")
	}
	// It would take the place of the last good one. A deleted cluster has no later chance.
	if found.hasAlarm(pb.AlarmType_CORRUPT) && !c.Node.Steward.Orders.SnapshotWithoutLeader {
		return errors.New("etcd has raised the alarm CORRUPT")
	}
	if err := s.stream(ctx, from, to); err != nil {
		return fmt.Errorf("reading a snapshot from %s: %w", from.Host, err)
	}
	return nil
}

// furthest returns the member that has applied the most of the log, or nil if none answers.
func (all members) furthest() (best *member) {
	for _, m := range all {
		if m.Index > 0 && (best == nil || m.Index > best.Index) {
			best = m
		}
	}
	return best
}

func (s *steward) stream(ctx context.Context, from *member, to io.Writer) error {
	stream, err := pb.NewMaintenanceClient(s.conns[from.Host]).Snapshot(ctx, &pb.SnapshotRequest{})
	if err != nil {
		return errors.New(status.Convert(err).Message())
	}
	// etcd cannot reuse freed pages while it is being read, so speed counts for more than size.
	packed, _ := gzip.NewWriterLevel(to, gzip.BestSpeed)
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return packed.Close()
		}
		if err != nil {
			return errors.New(status.Convert(err).Message())
		}
		if _, err := packed.Write(part.GetBlob()); err != nil {
			return err
		}
	}
}
