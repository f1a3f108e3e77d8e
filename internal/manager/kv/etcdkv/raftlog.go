package etcdkv

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
)

const (
	// catchUpEntries is how much of Raft's log a member keeps in memory for followers that lag. etcd adds up to 100.
	catchUpEntries = 500
	// bytesPerEntry is the most that those entries have on average.
	bytesPerEntry = 24 << 10
)

// padding bounds Raft's log in bytes, which etcd can bound only in entries: 600 of the largest would take 800 MiB on every member.
// A large write is followed by empty entries in proportion to its size, and so leaves the log sooner. Simply keeping fewer
// entries would send the whole database to any follower that is a moment behind.
type padding struct {
	owed atomic.Int64
	due  chan struct{}
}

func (l *local) wrote(bytes int) {
	l.written.Add(int64(bytes))
	if entries := bytes / bytesPerEntry; entries > 0 {
		l.padding.owed.Add(int64(entries))
		select {
		case l.padding.due <- struct{}{}:
		default:
		}
	}
}

func (l *local) pad(ctx context.Context) {
	for {
		select {
		case <-l.padding.due:
		case <-ctx.Done():
			return
		}
		// Proposals that are made at once share a write to disk.
		round, cancel := context.WithTimeout(ctx, 5*time.Second)
		var proposing sync.WaitGroup
		for range min(l.padding.owed.Swap(0), 2*catchUpEntries) {
			// Reading the alarms goes through Raft, and changes nothing. One that fails leaves the log a little larger.
			proposing.Go(func() {
				_, _ = l.server.Alarm(round, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_GET})
			})
		}
		proposing.Wait()
		cancel()
	}
}
