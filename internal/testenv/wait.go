package testenv

import (
	"context"
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Eventually waits until check returns nil, and fails the test if that takes far too long.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	Within(t, Slowdown*90*time.Second, 20*time.Millisecond, what, check)
}

// Within is Eventually with a patience and a pace of the caller's. It works in cleanups too, after the test's context has ended.
func Within(t testing.TB, patience, every time.Duration, what string, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var last error
	// The pause begins when a check ends, so a slow check does not keep a processor busy.
	if (wait.Backoff{Duration: every}).DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	}) != nil {
		t.Fatalf("gave up waiting until %s: %v", what, last)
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
