package durable

import (
	"errors"
	"io"
	"os"
	"syscall"
)

// ErrLocked means that another process holds the directory.
var ErrLocked = errors.New("the directory is in use")

// Lock makes a directory for its owner alone, if need be, and locks it without waiting. The lock ends with its process, however that ends.
func Lock(path string) (io.Closer, error) {
	if err := MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = dir.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, err
	}
	return lock{dir}, nil
}

type lock struct{ dir *os.File }

// Close unlocks first. A child that is being started shares the descriptor until its exec, and would keep the lock for so long.
func (l lock) Close() error {
	_ = syscall.Flock(int(l.dir.Fd()), syscall.LOCK_UN)
	return l.dir.Close()
}
