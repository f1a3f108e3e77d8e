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
	if err := MkdirAll(dir, 0o755); err != nil {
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
	return Sync(dir)
}

const partialPattern = ".partial-*"

// RemovePartial removes what writes to dir left behind when their process died. No write may be under way.
func RemovePartial(dir string) {
	names, _ := fs.Glob(os.DirFS(dir), partialPattern)
	for _, name := range names {
		_ = os.Remove(filepath.Join(dir, name))
	}
}

// Sync puts a file's content, or a directory's entries, on the disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// MkdirAll is os.MkdirAll, and puts each new directory's name on the disk. Without that, a synced file may be lost with its directory.
func MkdirAll(path string, mode fs.FileMode) error {
	var parents []string
	for dir := filepath.Clean(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		parents = append(parents, filepath.Dir(dir))
	}
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	for _, parent := range parents {
		// A directory that may be written but not read cannot be synced.
		if err := Sync(parent); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

// Rename is os.Rename within a directory, and returns once the new name is on the disk.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return Sync(filepath.Dir(to))
}
