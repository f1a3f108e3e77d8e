package route

import (
	"context"
	"sync/atomic"
)

type subjectKey struct{}

// WithSubject returns a context for SetSubject, and a function that reads what was set.
func WithSubject(ctx context.Context) (context.Context, func() string) {
	subject := new(atomic.Pointer[string])
	subject.Store(new(string))
	return context.WithValue(ctx, subjectKey{}, subject), func() string { return *subject.Load() }
}

// SetSubject tells the audit log what a request is about, where its path does not. It must come before the answer.
func SetSubject(ctx context.Context, name string) {
	if subject, ok := ctx.Value(subjectKey{}).(*atomic.Pointer[string]); ok {
		subject.Store(&name)
	}
}
