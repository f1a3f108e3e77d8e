package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	rotateAbove = 20 << 20
	// maxTailBytes fits a message to the manager even if every byte needs escaping.
	maxTailBytes = 160 << 10
	logSuffix    = ".log"
)

// logFiles is a directory with a file for each program's output.
type logFiles string

func (l logFiles) path(name string) string { return filepath.Join(string(l), name+logSuffix) }

func (l logFiles) open(name string) (*os.File, error) {
	if err := os.MkdirAll(string(l), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(l.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// rotate copies and truncates, since the program keeps the file open. It truncates even if the copy fails:
// the likely cause is a full disk.
func (l logFiles) rotate(name string) {
	path := l.path(name)
	if info, err := os.Stat(path); err != nil || info.Size() < rotateAbove {
		return
	}
	if kept, err := readEnd(path, rotateAbove); err == nil {
		_ = os.WriteFile(path+".1", kept, 0o600)
	}
	_ = os.Truncate(path, 0)
}

// Logs returns the last lines of a program's log.
func (s *Supervisor) Logs(name string, lines int) (string, error) {
	var known []string
	entries, _ := os.ReadDir(string(s.logs))
	for _, entry := range entries {
		if suffix := filepath.Ext(entry.Name()); suffix == logSuffix || suffix == tagSuffix {
			known = append(known, strings.TrimSuffix(entry.Name(), suffix))
		}
	}
	known = slices.Compact(known)
	if len(known) == 0 {
		return "", errors.New("no program has run here; the host is in no cluster, or stands by")
	}
	if !slices.Contains(known, name) {
		return "", fmt.Errorf("no program %.40q runs here; choose from %s", name, strings.Join(known, ", "))
	}
	text, err := s.launcher.tail(name, lines)
	return string(text), err
}

func (l logFiles) tail(name string, lines int) ([]byte, error) {
	text, err := readEnd(l.path(name), maxTailBytes)
	if err != nil {
		return nil, err
	}
	older, err := readEnd(l.path(name)+".1", maxTailBytes-int64(len(text)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	all := slices.Collect(bytes.Lines(append(older, text...)))
	return bytes.Join(all[len(all)-max(0, min(lines, len(all))):], nil), nil
}

func readEnd(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-limit), limit))
}
