// Package consulkv keeps the store in Consul.
package consulkv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/muster/muster/internal/manager/kv"
)

// Backend is a kv.Backend on Consul.
type Backend struct {
	agents    *kv.Rotation[*consul.Client]
	prefix    string
	quota     int64
	transport *http.Transport
	open      context.Context
	close     context.CancelFunc
}

// Dial connects on first use.
func Dial(remote kv.Remote) (*Backend, error) {
	// HTTP/1.1 alone: a call that times out takes its connection with it, where HTTP/2 would reuse the dead one.
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: 3 * time.Second}).DialContext, TLSClientConfig: remote.TLS,
		TLSHandshakeTimeout: 5 * time.Second, MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Minute,
	}
	var clients []*consul.Client
	for _, server := range remote.Servers {
		config := &consul.Config{Address: server, Scheme: "http", Token: remote.Credentials, HttpClient: &http.Client{Transport: transport}}
		if remote.TLS != nil {
			config.Scheme = "https"
		}
		client, err := consul.NewClient(config)
		if err != nil {
			return nil, err
		}
		clients = append(clients, client)
	}
	b := &Backend{agents: kv.NewRotation(clients, agentAtFault), prefix: remote.Prefix + "/", quota: cmp.Or(remote.Quota, kv.DefaultQuota), transport: transport}
	b.open, b.close = context.WithCancel(context.Background())
	return b, nil
}

func agentAtFault(err error) bool {
	status, answered := errors.AsType[consul.StatusError](err)
	return !answered || status.Code >= http.StatusTooManyRequests
}

func reading(ctx context.Context) *consul.QueryOptions {
	return (&consul.QueryOptions{RequireConsistent: true}).WithContext(ctx)
}

func writing(ctx context.Context) *consul.WriteOptions {
	return (&consul.WriteOptions{}).WithContext(ctx)
}

// Get implements kv.Backend.
func (b *Backend) Get(ctx context.Context, key string) (kv.Entry, error) {
	pair, err := b.get(ctx, key)
	if status, ok := errors.AsType[consul.StatusError](err); ok && status.Code == http.StatusForbidden {
		err = fmt.Errorf("%w: %w", kv.ErrDenied, err)
	}
	if pair == nil {
		return kv.Entry{Key: key}, err
	}
	return b.entry(pair), nil
}

func (b *Backend) get(ctx context.Context, key string) (pair *consul.KVPair, err error) {
	err = b.agents.Each(ctx, func(ctx context.Context, agent *consul.Client) (err error) {
		pair, _, err = agent.KV().Get(b.prefix+key, reading(ctx))
		return err
	})
	return pair, err
}

// List implements kv.Backend.
func (b *Backend) List(ctx context.Context, prefix string) (entries []kv.Entry, err error) {
	err = b.agents.Each(ctx, func(ctx context.Context, agent *consul.Client) error {
		pairs, _, err := agent.KV().List(b.prefix+prefix, reading(ctx))
		entries = b.entries(pairs)
		return err
	})
	return entries, err
}

// Keys implements kv.Backend.
func (b *Backend) Keys(ctx context.Context, prefix string) (keys []string, err error) {
	err = b.agents.Each(ctx, func(ctx context.Context, agent *consul.Client) (err error) {
		keys, _, err = agent.KV().Keys(b.prefix+prefix, "", reading(ctx))
		return err
	})
	for i, key := range keys {
		keys[i] = strings.TrimPrefix(key, b.prefix)
	}
	slices.Sort(keys)
	return keys, err
}

// DeletePrefix implements kv.Backend.
func (b *Backend) DeletePrefix(ctx context.Context, prefix string) error {
	return b.agents.Once(ctx, func(ctx context.Context, agent *consul.Client) error {
		_, err := agent.KV().DeleteTree(b.prefix+prefix, writing(ctx))
		return err
	})
}

// Commit implements kv.Backend.
func (b *Backend) Commit(ctx context.Context, txn kv.Txn) (uint64, error) {
	ops := make(consul.TxnOps, len(txn.Ops))
	for i, op := range txn.Ops {
		ops[i] = &consul.TxnOp{KV: &consul.KVTxnOp{Verb: consul.KVSet, Key: b.prefix + op.Key, Value: op.Value}}
		if op.Key == txn.Guard {
			ops[i].KV.Verb, ops[i].KV.Index = consul.KVCAS, txn.Version
		} else if op.Delete {
			ops[i].KV.Verb = consul.KVDelete
		}
	}
	response, err := b.transact(ctx, ops)
	if err != nil {
		return 0, err
	}
	for _, result := range response.Results {
		if result.KV != nil && result.KV.Key == b.prefix+txn.Guard {
			return result.KV.ModifyIndex, nil
		}
	}
	return 0, fmt.Errorf("the answer to a transaction has no version for %s", txn.Guard)
}

func (b *Backend) transact(ctx context.Context, ops consul.TxnOps) (response *consul.TxnResponse, err error) {
	err = b.agents.Once(ctx, func(ctx context.Context, agent *consul.Client) (err error) {
		_, response, _, err = agent.Txn().Txn(ops, reading(ctx))
		return err
	})
	switch {
	case err != nil || len(response.Errors) == 0:
		return response, err
	// Consul gives these errors no codes, and a missing right is reported in the same way.
	case strings.Contains(response.Errors[0].What, "index is stale"):
		return nil, kv.ErrConflict
	}
	return nil, fmt.Errorf("the transaction was refused: %s", response.Errors[0].What)
}

// Limits implements kv.Backend. Consul takes 512 KiB after base64, and before 1.14 only 64 operations.
func (b *Backend) Limits() kv.Limits { return kv.Limits{Ops: 64, Bytes: 360 << 10} }

// Space implements kv.Backend. Consul has no quota of its own, and keeps every key in its servers' memory.
func (b *Backend) Space() kv.Space { return kv.Space{Quota: b.quota} }

// Close implements kv.Backend.
func (b *Backend) Close() error {
	b.close()
	b.transport.CloseIdleConnections()
	return nil
}

func (b *Backend) entry(pair *consul.KVPair) kv.Entry {
	return kv.Entry{Key: strings.TrimPrefix(pair.Key, b.prefix), Value: pair.Value, Version: pair.ModifyIndex}
}

func (b *Backend) entries(pairs consul.KVPairs) []kv.Entry {
	entries := make([]kv.Entry, len(pairs))
	for i, pair := range pairs {
		entries[i] = b.entry(pair)
	}
	slices.SortFunc(entries, func(a, b kv.Entry) int { return strings.Compare(a.Key, b.Key) })
	return entries
}
