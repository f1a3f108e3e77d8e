package depot

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"syscall"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/muster/muster/internal/blob"
)

const (
	// reserve is what files leave free of the disk, which may also hold the store.
	reserve = 1 << 30
	// spaceCheckBytes is how much is read between two looks at the disk.
	spaceCheckBytes = 16 << 20
)

// ServeFile serves a file of any size, to a client that keeps reading.
func ServeFile(w http.ResponseWriter, r *http.Request, path string) {
	control := http.NewResponseController(w)
	patient := httpsnoop.Wrap(w, httpsnoop.Hooks{ReadFrom: func(httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
		return func(file io.Reader) (int64, error) { return io.Copy(patientWriter{w, control}, file) }
	}, Write: func(httpsnoop.WriteFunc) httpsnoop.WriteFunc { return patientWriter{w, control}.Write }})
	http.ServeFile(patient, r, path)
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

// Add keeps content under its digest, unless that would fill the disk.
func (d *Depot) Add(content io.Reader) (digest string, size int64, err error) {
	err = d.write(func() error {
		digest, size, err = d.Dir.Add(d.whileThereIsRoom(content))
		return err
	})
	return digest, size, err
}

func (d *Depot) whileThereIsRoom(content io.Reader) io.Reader {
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
