package kv

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Lease is a held key.
type Lease interface {
	// Lost is closed once the key has expired, been deleted or taken over, or been released, and also when the store
	// has confirmed nothing for longer than a lease lasts. Others may see the key go before Lost is closed.
	Lost() <-chan struct{}
	// Release deletes the key, unless another holds it by now. If the store does not answer it leaves the key to expire.
	Release()
}

// ErrNotHeld is what Renewal.Renew returns when the store says that the key is no longer this holder's.
var ErrNotHeld = errors.New("the key is no longer held")

// Renewal is how a backend keeps a key alive.
type Renewal struct {
	// Every is the time between two renewals, and the most that one may take.
	Every time.Duration
	// Patience is how long renewals may fail before the lease counts as lost.
	Patience time.Duration
	Renew    func(context.Context) error
	Revoke   func(context.Context)
}

// Start renews in the background until the lease is lost or released, or ctx ends.
func (r Renewal) Start(ctx context.Context) Lease {
	ctx, cancel := context.WithCancel(ctx)
	l := &lease{Renewal: r, cancel: cancel, lost: make(chan struct{})}
	go l.keep(ctx)
	return l
}

type lease struct {
	Renewal
	cancel context.CancelFunc
	lost   chan struct{}
}

func (l *lease) keep(ctx context.Context) {
	defer close(l.lost)
	confirmed := time.Now()
	_ = wait.PollUntilContextCancel(ctx, l.Every, false, func(ctx context.Context) (lost bool, _ error) {
		attempt, cancel := context.WithTimeout(ctx, l.Every)
		defer cancel()
		err := l.Renew(attempt)
		if err == nil {
			confirmed = time.Now()
		}
		return errors.Is(err, ErrNotHeld) || time.Since(confirmed) > l.Patience, nil
	})
}

func (l *lease) Lost() <-chan struct{} { return l.lost }

func (l *lease) Release() {
	l.cancel()
	<-l.lost
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	l.Revoke(ctx)
}
