package baseline

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"

	"github.com/muster/muster/internal/durable"
)

const format = 1

func noteOnce[T kernel | disk](path string, read func() T) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := durable.Write(path, durable.Encode(format, read()), 0o600); err != nil {
		return fmt.Errorf("noting how the host is, for its wipe: %w", err)
	}
	return nil
}

// recall takes damaged notes for none, since they must not hold up a wipe.
func recall[T kernel | disk](path string) (notes T, noted bool) {
	content, err := os.ReadFile(path)
	noted = err == nil && durable.Decode(path, content, format, &notes) == nil
	return notes, noted
}

func isDeadSocket(path string, info fs.FileInfo) bool {
	if info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
