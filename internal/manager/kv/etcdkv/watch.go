package etcdkv

import (
	"context"
	"fmt"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster/muster/internal/manager/kv"
)

// Watch implements kv.Backend.
func (b *Backend) Watch(ctx context.Context, key string, changed func(uint64)) error {
	return b.watch(ctx, b.prefix+key, "", func(ctx context.Context, last *mvccpb.Event) error {
		if last != nil && last.Type == mvccpb.PUT {
			changed(uint64(last.Kv.ModRevision))
			return nil
		}
		entry, err := b.Get(ctx, key)
		if err == nil {
			changed(entry.Version)
		}
		return err
	})
}

// WatchPrefix implements kv.Backend.
func (b *Backend) WatchPrefix(ctx context.Context, prefix string, changed func([]kv.Entry)) error {
	return b.watch(ctx, b.prefix+prefix, clientv3.GetPrefixRangeEnd(b.prefix+prefix), func(ctx context.Context, last *mvccpb.Event) error {
		entries, err := b.listAfter(ctx, prefix, last)
		if err == nil {
			changed(entries)
		}
		return err
	})
}

// listAfter returns a listing that includes an event. The member in this process never goes back, so it need not ask the others.
// But it tells its watchers of a write before it shows that to its readers, so its answer is checked.
func (b *Backend) listAfter(ctx context.Context, prefix string, event *mvccpb.Event) ([]kv.Entry, error) {
	if _, embedded := b.link.(*local); embedded && event != nil {
		own, err := b.read(ctx, b.prefix+prefix, clientv3.WithPrefix(), clientv3.WithSerializable())
		if err == nil && own.Header.Revision >= event.Kv.ModRevision {
			return b.appendEntries(nil, own.Kvs), nil
		}
	}
	return b.List(ctx, prefix)
}

// watch calls moved with nil once the watch stands, and then with the last event of each batch.
//
// It uses the bare stream, because the client's Watch resumes a broken one from its revision,
// and etcd 3.4 then drops a deletion that a compaction fell on.
func (b *Backend) watch(ctx context.Context, from, end string, moved func(ctx context.Context, last *mvccpb.Event) error) error {
	return b.link.watch(ctx, func(ctx context.Context, watches etcdserverpb.WatchClient) error {
		return follow(ctx, watches, from, end, moved)
	})
}

func follow(ctx context.Context, watches etcdserverpb.WatchClient, from, end string, moved func(context.Context, *mvccpb.Event) error) error {
	stream, err := watches.Watch(ctx)
	if err != nil {
		return err
	}
	create := &etcdserverpb.WatchCreateRequest{Key: []byte(from), RangeEnd: []byte(end)}
	err = stream.Send(&etcdserverpb.WatchRequest{RequestUnion: &etcdserverpb.WatchRequest_CreateRequest{CreateRequest: create}})
	for err == nil {
		var response *etcdserverpb.WatchResponse
		switch response, err = stream.Recv(); {
		case err != nil:
		case response.Canceled:
			err = fmt.Errorf("etcd ended the watch (compacted to revision %d): %s", response.CompactRevision, response.CancelReason)
		case len(response.Events) > 0:
			err = moved(ctx, response.Events[len(response.Events)-1])
		case response.Created:
			err = moved(ctx, nil)
		}
	}
	return err
}
