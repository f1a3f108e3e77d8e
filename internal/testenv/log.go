package testenv

import (
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
)

// Log is a logger whose lines a test can wait for. They go to the test's output too.
type Log struct {
	*slog.Logger
	t testing.TB

	mu   sync.Mutex
	text strings.Builder
}

// NewLog returns a Log that must not be written to after the test's cleanups.
func NewLog(t testing.TB) *Log {
	l := &Log{t: t}
	l.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(l, t.Output()), nil))
	return l
}

func (l *Log) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

// Await waits until the log has a text.
func (l *Log) Await(text string) {
	l.t.Helper()
	Until(l.t, "the log has "+text, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return strings.Contains(l.text.String(), text)
	})
}
