package testenv

import (
	"context"
	"errors"
	"testing"
	"time"
)

// Eventually waits until check returns nil, and fails the test if that takes far too long.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(Slowdown * 90 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s: %v", what, err)
		}
	}
}

// Until is Eventually for a check that has no more to say than no.
func Until(t testing.TB, what string, met func() bool) {
	t.Helper()
	Eventually(t, what, func() error {
		if met() {
			return nil
		}
		return errors.New("it is still not so")
	})
}

// Background runs work until the returned function is called, which waits for it and may be called again.
func Background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}
