package etcdkv

import (
	"log/slog"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// logTo passes etcd's errors on as warnings: most are a peer's absence, which the manager outlasts.
func logTo(log *slog.Logger) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " ", EncodeDuration: zapcore.StringDurationEncoder})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(lineWriter{log}), zap.ErrorLevel))
}

type lineWriter struct{ log *slog.Logger }

func (w lineWriter) Write(line []byte) (int, error) {
	// A member that has just joined says this until its first write, and tries again by itself.
	if detail := strings.TrimSpace(string(line)); !strings.Contains(detail, "cannot detect storage schema version") {
		w.log.Warn("the embedded etcd reports trouble", "detail", detail)
	}
	return len(line), nil
}
