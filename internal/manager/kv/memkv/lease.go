package memkv

import (
	"context"

	"github.com/muster/muster/internal/manager/kv"
)

// A lease here has no clock: it lasts until the test ends it.
type lease struct {
	holder *Backend
	key    string
	lost   context.Context
	lose   context.CancelFunc
}

// Hold implements kv.Backend.
func (b *Backend) Hold(ctx context.Context, key string, value []byte) (kv.Lease, error) {
	held := &lease{holder: b, key: key}
	held.lost, held.lose = context.WithCancel(context.Background())
	err := b.call(ctx, func() {
		b.apply(kv.Op{Key: key, Value: value})
		b.leases[key] = held
	})
	if err != nil {
		return nil, err
	}
	return held, nil
}

// Expire ends the lease on a key, whichever client holds it.
func (b *Backend) Expire(key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expire(key)
}

func (s *server) expire(key string) {
	if s.leases[key] != nil {
		s.apply(kv.Op{Key: key, Delete: true})
	}
}

// end tells the holder as soon as it is not frozen.
func (l *lease) end() {
	if l.holder.link != frozen {
		l.lose()
		return
	}
	go func() {
		_ = l.holder.call(l.lost, func() {})
		l.lose()
	}()
}

func (l *lease) Lost() <-chan struct{} { return l.lost.Done() }

func (l *lease) Release() {
	l.holder.mu.Lock()
	defer l.holder.mu.Unlock()
	if l.holder.leases[l.key] == l {
		l.holder.expire(l.key)
	}
	l.lose()
}
