// Package etcdkv keeps the store in etcd.
package etcdkv

import (
	"context"
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster/muster/internal/manager/kv"
)

const listPage = 2000

// Backend is a kv.Backend on etcd.
type Backend struct {
	client *clientv3.Client
	prefix string
	close  func() error
}

// Get implements kv.Backend.
func (b *Backend) Get(ctx context.Context, key string) (kv.Entry, error) {
	response, err := b.client.Get(ctx, b.prefix+key)
	if err != nil || len(response.Kvs) == 0 {
		return kv.Entry{Key: key}, err
	}
	return b.entry(response.Kvs[0]), nil
}

// List implements kv.Backend.
func (b *Backend) List(ctx context.Context, prefix string) ([]kv.Entry, error) {
	var entries []kv.Entry
	var revision int64
	from, end := b.prefix+prefix, clientv3.GetPrefixRangeEnd(b.prefix+prefix)
	for {
		page, err := b.client.Get(ctx, from, clientv3.WithRange(end), clientv3.WithLimit(listPage), clientv3.WithRev(revision))
		if err != nil {
			return nil, err
		}
		for _, pair := range page.Kvs {
			entries = append(entries, b.entry(pair))
		}
		if !page.More {
			return entries, nil
		}
		if revision == 0 {
			revision = page.Header.Revision
		}
		from = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
	}
}

// Commit implements kv.Backend.
func (b *Backend) Commit(ctx context.Context, txn kv.Txn) (uint64, error) {
	ops := make([]clientv3.Op, len(txn.Ops))
	for i, op := range txn.Ops {
		if op.Delete {
			ops[i] = clientv3.OpDelete(b.prefix + op.Key)
		} else {
			ops[i] = clientv3.OpPut(b.prefix+op.Key, string(op.Value))
		}
	}
	unchanged := clientv3.Compare(clientv3.ModRevision(b.prefix+txn.Guard), "=", int64(txn.Version))
	response, err := b.client.Txn(ctx).If(unchanged).Then(ops...).Commit()
	if err != nil {
		return 0, err
	}
	if !response.Succeeded {
		return 0, kv.ErrConflict
	}
	return uint64(response.Header.Revision), nil
}

// Watch implements kv.Backend.
func (b *Backend) Watch(ctx context.Context, key string, changed func(uint64)) error {
	// Without WithRequireLeader, a watch on a member that is cut off hangs in silence.
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	for response := range b.client.Watch(ctx, b.prefix+key, clientv3.WithCreatedNotify()) {
		if err := response.Err(); err != nil {
			return err
		}
		if response.Created {
			entry, err := b.Get(ctx, key)
			if err != nil {
				return err
			}
			changed(entry.Version)
		}
		if n := len(response.Events); n > 0 {
			changed(uint64(response.Events[n-1].Kv.ModRevision))
		}
	}
	return errors.Join(errors.New("the watch ended"), ctx.Err())
}

// Limits implements kv.Backend. They are etcd's defaults, less room for the request's framing.
func (b *Backend) Limits() kv.Limits { return kv.Limits{Ops: 128, Bytes: 1400 << 10} }

// Close implements kv.Backend.
func (b *Backend) Close() error { return b.close() }

func (b *Backend) entry(pair *mvccpb.KeyValue) kv.Entry {
	return kv.Entry{Key: strings.TrimPrefix(string(pair.Key), b.prefix), Value: pair.Value, Version: uint64(pair.ModRevision)}
}
