package backup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// DirName is the directory of backups in a manager's data directory.
const DirName = "backups"

// Dir is a directory of automatic backups. Each is a file like those of `muster backup`.
type Dir string

// Path returns where an entry's file is.
func (d Dir) Path(entry Entry) string { return filepath.Join(string(d), entry.Name()) }

// List returns the backups of every series.
func (d Dir) List() (Entries, error) {
	files, err := os.ReadDir(string(d))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, file := range files {
		names = append(names, file.Name())
	}
	return ParseEntries(names...), nil
}
