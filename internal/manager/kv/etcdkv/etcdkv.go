// Package etcdkv keeps the store in etcd: one that runs elsewhere, or one whose members are the managers.
package etcdkv

import (
	"context"
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster/muster/internal/manager/kv"
)

const listPage = 2000

// Backend is a kv.Backend on etcd.
type Backend struct {
	keys   clientv3.KV
	leases etcdserverpb.LeaseClient
	link   link
	prefix string
	// open ends with Close.
	open  context.Context
	space space
}

// link is how a Backend reaches etcd: in this process, or over the network.
type link interface {
	// write runs a call that etcd may drop without a word when its leader changes, and does not let it wait for long.
	write(ctx context.Context, call func(context.Context) error) error
	// watch runs a stream for as long as its member has a leader.
	watch(ctx context.Context, call func(context.Context, etcdserverpb.WatchClient) error) error
	// keepAlive renews a lease. That it has run out is no error.
	keepAlive(ctx context.Context, id int64) error
	// measure returns how full etcd is. Its Quota is 0 if etcd does not tell.
	measure(ctx context.Context) (kv.Space, error)
	// shrink gives the free pages of etcd's file back, and lifts its alarms about space.
	shrink(ctx context.Context) error
	// wrote is told the size of each transaction.
	wrote(bytes int)
	close()
}

// Get implements kv.Backend.
func (b *Backend) Get(ctx context.Context, key string) (kv.Entry, error) { return b.get(ctx, key) }

// Peek implements kv.Peeker.
func (b *Backend) Peek(ctx context.Context, key string) (kv.Entry, error) {
	return b.get(ctx, key, clientv3.WithSerializable())
}

func (b *Backend) get(ctx context.Context, key string, options ...clientv3.OpOption) (kv.Entry, error) {
	response, err := b.read(ctx, b.prefix+key, options...)
	if err != nil || len(response.Kvs) == 0 {
		return kv.Entry{Key: key}, err
	}
	return b.appendEntries(nil, response.Kvs)[0], nil
}

func (b *Backend) read(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	for {
		response, err := b.keys.Get(ctx, key, options...)
		if !errors.Is(err, rpctypes.ErrLeaderChanged) {
			return response, err
		}
	}
}

// List implements kv.Backend.
func (b *Backend) List(ctx context.Context, prefix string) ([]kv.Entry, error) {
	return b.list(ctx, prefix)
}

// Keys implements kv.Backend.
func (b *Backend) Keys(ctx context.Context, prefix string) ([]string, error) {
	entries, err := b.list(ctx, prefix, clientv3.WithKeysOnly())
	return kv.KeysOf(entries), err
}

// DeletePrefix implements kv.Backend.
func (b *Backend) DeletePrefix(ctx context.Context, prefix string) error {
	return b.link.write(ctx, func(ctx context.Context) error {
		_, err := b.keys.Delete(ctx, b.prefix+prefix, clientv3.WithPrefix())
		return err
	})
}

func (b *Backend) list(ctx context.Context, prefix string, options ...clientv3.OpOption) ([]kv.Entry, error) {
	var entries []kv.Entry
	var revision int64
	from, end := b.prefix+prefix, clientv3.GetPrefixRangeEnd(b.prefix+prefix)
	// Pages grow, since etcd counts all the keys that are left for each.
	for limit := int64(listPage); ; limit = min(2*limit, 8*listPage) {
		page, err := b.read(ctx, from, append(options, clientv3.WithRange(end), clientv3.WithLimit(limit), clientv3.WithRev(revision))...)
		// A burst of writes has had the first page's revision compacted. A single page cannot be overtaken.
		if errors.Is(err, rpctypes.ErrCompacted) {
			entries = nil
			page, err = b.read(ctx, b.prefix+prefix, append(options, clientv3.WithRange(end))...)
		}
		if err != nil {
			return nil, err
		}
		if entries = b.appendEntries(entries, page.Kvs); !page.More {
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
	ops, bytes := make([]clientv3.Op, len(txn.Ops)), 0
	for i, op := range txn.Ops {
		bytes += len(op.Key) + len(op.Value)
		if op.Delete {
			ops[i] = clientv3.OpDelete(b.prefix + op.Key)
		} else {
			ops[i] = clientv3.OpPut(b.prefix+op.Key, string(op.Value))
		}
	}
	unchanged := clientv3.Compare(clientv3.ModRevision(b.prefix+txn.Guard), "=", int64(txn.Version))
	var response *clientv3.TxnResponse
	err := b.link.write(ctx, func(ctx context.Context) (err error) {
		response, err = b.keys.Txn(ctx).If(unchanged).Then(ops...).Commit()
		return err
	})
	if err != nil {
		return 0, b.awaitSpace(ctx, err)
	}
	if b.link.wrote(bytes); !response.Succeeded {
		return 0, kv.ErrConflict
	}
	b.compactAfter(ctx, bytes, response.Header.Revision)
	return uint64(response.Header.Revision), nil
}

// Limits implements kv.Backend. They are etcd's defaults, less room for the request's framing.
func (b *Backend) Limits() kv.Limits { return kv.Limits{Ops: 128, Bytes: 1400 << 10} }

// Close implements kv.Backend.
func (b *Backend) Close() error {
	b.link.close()
	return nil
}

func (b *Backend) appendEntries(entries []kv.Entry, pairs []*mvccpb.KeyValue) []kv.Entry {
	for _, pair := range pairs {
		entries = append(entries, kv.Entry{Key: strings.TrimPrefix(string(pair.Key), b.prefix), Value: pair.Value, Version: uint64(pair.ModRevision)})
	}
	return entries
}
