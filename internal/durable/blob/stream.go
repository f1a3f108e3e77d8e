package blob

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"
)

// StallTimeout is how long a transfer may stand still. Nothing bounds the whole, since a file may be large and a link slow.
const StallTimeout = time.Minute

var errStalled = errors.New("the transfer has stalled")

// Stall ends a context when a transfer stands still.
type Stall struct {
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

// WatchStall returns a context that ends after StallTimeout, unless the Stall allows more.
func WatchStall(ctx context.Context) (context.Context, Stall) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, Stall{timer: time.AfterFunc(StallTimeout, func() { cancel(errStalled) }), cancel: cancel}
}

// Allow gives the transfer so long from now.
func (s Stall) Allow(length time.Duration) { s.timer.Reset(length) }

// Stop ends the context.
func (s Stall) Stop() {
	s.timer.Stop()
	s.cancel(nil)
}

// Reader allows StallTimeout for each read.
func (s Stall) Reader(from io.Reader) io.Reader {
	return ReaderFunc(func(p []byte) (int, error) {
		s.Allow(StallTimeout)
		return from.Read(p)
	})
}

// ReaderFunc is a function as an io.Reader.
type ReaderFunc func([]byte) (int, error)

func (f ReaderFunc) Read(p []byte) (int, error) { return f(p) }

// Verified returns a reader that ends in ErrMismatch, in place of io.EOF, unless the content has the digest.
func Verified(content io.Reader, digest string) io.Reader {
	sum := sha256.New()
	return ReaderFunc(func(p []byte) (int, error) {
		n, err := content.Read(p)
		if sum.Write(p[:n]); errors.Is(err, io.EOF) && digestOf(sum) != digest {
			err = fmt.Errorf("%w: wanted %s, got %s", ErrMismatch, digest, digestOf(sum))
		}
		return n, err
	})
}

func digestOf(sum hash.Hash) string { return "sha256:" + hex.EncodeToString(sum.Sum(nil)) }
