// Package durable keeps files that must survive a crash or a power cut. It replaces them whole, stamps them with their format,
// and locks their directory against a second process.
package durable

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write makes path hold content, creating its directory if need be. A crash leaves the old content or the new, never a part.
// A file that already does is left alone.
func Write(path string, content []byte, mode fs.FileMode) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	return WriteFrom(path, mode, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// WriteFrom makes path hold what fill writes. If fill fails, nothing changes.
func WriteFrom(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	return WriteNamed(filepath.Dir(path), mode, func(w io.Writer) (string, error) { return filepath.Base(path), fill(w) })
}

// WriteNamed is WriteFrom for a file in dir whose name follows from its content.
func WriteNamed(dir string, mode fs.FileMode, fill func(io.Writer) (name string, err error)) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	partial, err := os.CreateTemp(dir, partialPattern)
	if err != nil {
		return err
	}
	name, err := fill(partial)
	if err = errors.Join(err, partial.Chmod(mode)); err == nil {
		err = partial.Sync()
	}
	if err = errors.Join(err, partial.Close()); err == nil {
		err = os.Rename(partial.Name(), filepath.Join(dir, name))
	}
	if err != nil {
		_ = os.Remove(partial.Name())
		return err
	}
	return syncDir(dir)
}

const partialPattern = ".partial-*"

// RemovePartial removes what writes to dir left behind when their process died. No write may be under way.
func RemovePartial(dir string) {
	names, _ := fs.Glob(os.DirFS(dir), partialPattern)
	for _, name := range names {
		_ = os.Remove(filepath.Join(dir, name))
	}
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
