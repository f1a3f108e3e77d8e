//go:build linux

package disks

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

const (
	mostLinks = 40
	// longestFile bounds what Read takes into memory.
	longestFile = mebibyte
)

// Tree is another system's root directory. Names and links mean what they would to that system, and none leads out.
type Tree struct{ root *os.Root }

// OpenTree opens the system in a directory.
func OpenTree(dir string) (*Tree, error) {
	root, err := os.OpenRoot(dir)
	return &Tree{root}, err
}

// Close lets the directory be unmounted.
func (t *Tree) Close() error { return t.root.Close() }

// Resolve follows every link in a name, and returns a path that is relative to the tree. Its end need not exist.
// os.Root alone would refuse an absolute link.
func (t *Tree) Resolve(name string) (string, error) {
	resolved, rest := "/", name
	for links := 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, part)
		target, err := t.root.Readlink("." + next)
		if err != nil {
			resolved = next
			continue
		}
		if links++; links > mostLinks {
			return "", &fs.PathError{Op: "resolve", Path: name, Err: syscall.ELOOP}
		}
		if rest = target + "/" + rest; path.IsAbs(target) {
			resolved = "/"
		}
	}
	return path.Clean("." + resolved), nil
}

// Has reports whether a name leads to something.
func (t *Tree) Has(name string) bool {
	resolved, err := t.Resolve(name)
	if err == nil {
		_, err = t.root.Lstat(resolved)
	}
	return err == nil
}

// Open opens a regular file for reading.
func (t *Tree) Open(name string) (*os.File, error) {
	resolved, err := t.Resolve(name)
	if err != nil {
		return nil, err
	}
	// Opening a pipe would block.
	if info, err := t.root.Lstat(resolved); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return t.root.Open(resolved)
}

// Read returns the content of a small file.
func (t *Tree) Read(name string) ([]byte, error) {
	file, err := t.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, longestFile+1))
	if len(content) > longestFile {
		return nil, fmt.Errorf("%s is longer than %d bytes", name, longestFile)
	}
	return content, err
}

// Glob returns the names in a directory that match a pattern, each with the directory.
func (t *Tree) Glob(dir, pattern string) (names []string) {
	resolved, _ := t.Resolve(dir)
	entries, _ := fs.ReadDir(t.root.FS(), resolved)
	for _, entry := range entries {
		if matches, _ := path.Match(pattern, entry.Name()); matches {
			names = append(names, path.Join(dir, entry.Name()))
		}
	}
	return names
}

// MakeDir returns the directory as Resolve does. Only the last of those that it makes gets the mode.
func (t *Tree) MakeDir(name string, mode fs.FileMode) (string, error) {
	resolved, err := t.Resolve(name)
	if err != nil {
		return "", err
	}
	return resolved, errors.Join(t.root.MkdirAll(path.Dir(resolved), 0o755), t.root.MkdirAll(resolved, mode))
}

// entry resolves all of a name but its last part.
func (t *Tree) entry(name string) (string, error) {
	dir, err := t.Resolve(path.Dir(name))
	return path.Join(dir, path.Base(name)), err
}

// vacate makes a name's directory, and removes what has the name. A link goes, and what it leads to stays.
func (t *Tree) vacate(name string) (string, error) {
	dir, err := t.MakeDir(path.Dir(name), 0o755)
	if err != nil {
		return "", err
	}
	entry := path.Join(dir, path.Base(name))
	return entry, t.root.RemoveAll(entry)
}

// Write replaces whatever has the name. Unmounting makes that last.
func (t *Tree) Write(name string, content io.Reader, mode fs.FileMode) error {
	entry, err := t.vacate(name)
	if err != nil {
		return err
	}
	file, err := t.root.OpenFile(entry, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(mode), file.Close())
}

// Link replaces whatever has the name with a symbolic link.
func (t *Tree) Link(name, target string) error {
	entry, err := t.vacate(name)
	if err != nil {
		return err
	}
	return t.root.Symlink(target, entry)
}

// Move replaces whatever is at to.
func (t *Tree) Move(from, to string) error {
	source, err := t.entry(from)
	if err != nil {
		return err
	}
	target, err := t.vacate(to)
	if err != nil {
		return err
	}
	return t.root.Rename(source, target)
}

// Remove removes a file, a link, or a directory with all in it. One that is missing is no error.
func (t *Tree) Remove(name string) error {
	entry, err := t.entry(name)
	if err != nil {
		return err
	}
	return t.root.RemoveAll(entry)
}

// Lstat describes what has the name, which may be a link.
func (t *Tree) Lstat(name string) (fs.FileInfo, error) {
	entry, err := t.entry(name)
	if err != nil {
		return nil, err
	}
	return t.root.Lstat(entry)
}
