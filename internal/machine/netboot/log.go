package netboot

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
	expiring "k8s.io/apimachinery/pkg/util/cache"
)

// sparseLog says a thing about a machine once a minute, and little in all: firmware repeats itself, and anyone can make up MACs.
type sparseLog struct {
	log   *slog.Logger
	said  *expiring.LRUExpireCache
	limit *rate.Limiter
}

func newSparseLog(log *slog.Logger) *sparseLog {
	return &sparseLog{log: log, said: expiring.NewLRUExpireCache(1024), limit: rate.NewLimiter(5, 500)}
}

func (l *sparseLog) write(level slog.Level, message, subject string, details ...slog.Attr) {
	key := [2]string{message, subject}
	if _, said := l.said.Get(key); !said && l.limit.Allow() {
		l.said.Add(key, true, time.Minute)
		l.log.LogAttrs(context.Background(), level, message, details...)
	}
}

// about names a machine by its Host and its MAC, whichever it has.
func (l *sparseLog) about(m machine, level slog.Level, message string, details ...slog.Attr) {
	var names []slog.Attr
	if m.Host != "" {
		names = append(names, slog.String("host", m.Host))
	}
	if m.mac != nil {
		names = append(names, slog.String("mac", m.mac.String()))
	}
	l.write(level, message, m.Host+" "+m.mac.String(), append(names, details...)...)
}
