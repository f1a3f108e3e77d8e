package consulkv

import (
	"context"
	"slices"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/muster/muster/internal/manager/kv"
)

// blockFor is how long Consul holds a query when nothing changes. An agent that is silent for much longer is gone.
const blockFor = 10 * time.Second

// Watch implements kv.Backend.
func (b *Backend) Watch(ctx context.Context, key string, changed func(uint64)) error {
	return b.watch(ctx, func(keys *consul.KV, options *consul.QueryOptions) (*consul.QueryMeta, error) {
		pair, meta, err := keys.Get(b.prefix+key, options)
		if pair != nil {
			changed(pair.ModifyIndex)
		} else if err == nil {
			changed(0)
		}
		return meta, err
	})
}

// WatchPrefix implements kv.Backend.
func (b *Backend) WatchPrefix(ctx context.Context, prefix string, changed func([]kv.Entry)) error {
	var told []kv.Entry
	return b.watch(ctx, func(keys *consul.KV, options *consul.QueryOptions) (*consul.QueryMeta, error) {
		pairs, meta, err := keys.List(b.prefix+prefix, options)
		if now := b.entries(pairs); err == nil && (told == nil || !kv.SameVersions(now, told)) {
			told = now
			changed(slices.Clone(now))
		}
		return meta, err
	})
}

// watch repeats a blocking query, which returns state and not changes, and may return with nothing changed.
func (b *Backend) watch(ctx context.Context, query func(*consul.KV, *consul.QueryOptions) (*consul.QueryMeta, error)) error {
	return b.agents.Once(ctx, func(ctx context.Context, agent *consul.Client) error {
		for index := uint64(0); ; {
			attempt, cancel := context.WithTimeout(ctx, blockFor+5*time.Second)
			options := reading(attempt)
			options.WaitIndex, options.WaitTime = index, blockFor
			meta, err := query(agent.KV(), options)
			cancel()
			if err != nil {
				return err
			}
			// The index goes back when Consul reaps its tombstones, and 0 would not block.
			index = max(meta.LastIndex, 1)
		}
	})
}
