package filestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/filestore/atrest"
)

const (
	// reserve is what files leave free of the disk, which may also hold the store.
	reserve = 1 << 30
	// spaceCheckBytes is how much is read between two looks at the disk.
	spaceCheckBytes = 16 << 20
)

// ServeFile serves a file of any size, to a client that keeps reading.
func ServeFile(w http.ResponseWriter, r *http.Request, file io.ReadSeeker) {
	control := http.NewResponseController(w)
	patient := httpsnoop.Wrap(w, httpsnoop.Hooks{ReadFrom: func(httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
		return func(file io.Reader) (int64, error) { return io.Copy(patientWriter{w, control}, file) }
	}, Write: func(httpsnoop.WriteFunc) httpsnoop.WriteFunc { return patientWriter{w, control}.Write }})
	http.ServeContent(patient, r, "", time.Time{}, file)
}

type patientWriter struct {
	to      io.Writer
	control *http.ResponseController
}

// Write allows more than a stall elsewhere, since a user's download may go into a pipe.
func (w patientWriter) Write(p []byte) (int, error) {
	_ = w.control.SetWriteDeadline(time.Now().Add(10 * blob.StallTimeout))
	return w.to.Write(p)
}

// Body returns a request's body of any size, from a client that keeps sending.
func Body(w http.ResponseWriter, r *http.Request) io.Reader {
	control := http.NewResponseController(w)
	return blob.ReaderFunc(func(p []byte) (int, error) {
		_ = control.SetReadDeadline(time.Now().Add(blob.StallTimeout))
		n, err := r.Body.Read(p)
		if errors.Is(err, io.EOF) {
			// The server reads on to notice a client that leaves, and would take the deadline for that.
			_ = control.SetReadDeadline(time.Time{})
		}
		return n, err
	})
}

// Add keeps content under its digest, unless that would fill the disk. With a key it is encrypted.
func (d *Store) Add(key keyring.Ring, content io.Reader) (digest string, size int64, err error) {
	err = d.write(func() error {
		digest, size, err = atrest.Add(d.Dir, key, d.whileThereIsRoom(content))
		return err
	})
	return digest, size, err
}

// Put keeps content in plain if it matches the digest, unless that would fill the disk.
func (d *Store) Put(digest string, content io.Reader) error {
	return d.write(func() error { return d.Dir.Put(digest, d.whileThereIsRoom(content)) })
}

// encrypt replaces a snapshot's file that is plain, as those from before format 2 are.
func (d *Store) encrypt(ctx context.Context, digest string) error {
	keys := atrest.KeysToWrite(d.records.Snapshot(), digest)
	path, _ := d.Dir.Path(digest)
	plain, absent := os.Stat(path)
	if keys == nil || absent != nil {
		return nil
	}
	// As in whileThereIsRoom, a small file may use the reserve.
	if free, err := freeSpace(string(d.Dir)); err == nil && plain.Size() > spaceCheckBytes && free < reserve+uint64(plain.Size()) {
		return fmt.Errorf("the snapshot in %s stays plain until the disk has %d MiB free; delete snapshots, or enlarge the disk", path, (reserve+plain.Size())>>20+1)
	}
	return d.write(func() error {
		return atrest.Encrypt(d.Dir, digest, keys, func(content io.Reader) io.Reader {
			return d.whileThereIsRoom(blob.ReaderFunc(func(p []byte) (int, error) {
				if err := ctx.Err(); err != nil {
					return 0, err
				}
				return content.Read(p)
			}))
		})
	})
}

func (d *Store) whileThereIsRoom(content io.Reader) io.Reader {
	unchecked := 0
	return blob.ReaderFunc(func(p []byte) (int, error) {
		if unchecked >= spaceCheckBytes {
			unchecked = 0
			if free, err := freeSpace(string(d.Dir)); err == nil && free < reserve {
				return 0, fmt.Errorf("less than %d GiB of its disk would be left. Delete snapshots, lower spec.backup.keep, or enlarge the disk", reserve>>30)
			}
		}
		n, err := content.Read(p)
		unchecked += n
		return n, err
	})
}

func freeSpace(dir string) (uint64, error) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(dir, &disk)
	return disk.Bavail * uint64(disk.Bsize), err
}
