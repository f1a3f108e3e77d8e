// Package blob keeps release files and snapshots on disk under their digests, on managers and on hosts.
package blob

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/muster/muster/internal/durable"
)

const (
	// MaxBytes bounds a file that is added. It has room for a snapshot of etcd at its own limit of 8 GiB that does not compress.
	MaxBytes = 9 << 30
	// MaxPutBytes bounds a file whose digest is known, such as an Image's disk. An off-site copy in S3 can hold no more than 156 GiB.
	MaxPutBytes = 128 << 30
)

// The ways in which Put and Verify refuse content.
var (
	ErrBadDigest = errors.New("a digest is sha256: followed by 64 hexadecimal digits")
	ErrMismatch  = errors.New("the content does not match its digest")
	ErrTooLarge  = errors.New("the file is too large")
)

var digestForm = regexp.MustCompile(`^sha256:([0-9a-f]{64})$`)

// Dir is a directory of files. A file is there whole or not at all.
type Dir string

// Path returns where the file with this digest is, or would be.
func (d Dir) Path(digest string) (string, error) {
	parts := digestForm.FindStringSubmatch(digest)
	if parts == nil {
		return "", ErrBadDigest
	}
	return filepath.Join(string(d), parts[1]), nil
}

// Has reports whether the file is there, without reading it.
func (d Dir) Has(digest string) bool {
	path, err := d.Path(digest)
	if err == nil {
		_, err = os.Stat(path)
	}
	return err == nil
}

// Put keeps content as an executable file, if it matches the digest.
func (d Dir) Put(digest string, content io.Reader) error {
	path, err := d.Path(digest)
	if err != nil {
		return err
	}
	return durable.WriteFrom(path, 0o755, func(w io.Writer) error { return copyVerified(w, content, digest) })
}

// Add keeps content whose digest is not known beforehand, for its owner alone to read.
func (d Dir) Add(content io.Reader) (digest string, size int64, err error) {
	err = durable.WriteNamed(string(d), 0o600, func(w io.Writer) (string, error) {
		digest, size, err = copyHashed(w, content, MaxBytes)
		return strings.TrimPrefix(digest, "sha256:"), err
	})
	return digest, size, err
}

// Verify reads the file and checks it against its digest.
func (d Dir) Verify(digest string) error {
	path, err := d.Path(digest)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return copyVerified(io.Discard, file, digest)
}

// Measure returns the digest and the size of the file at path.
func Measure(path string) (digest string, size int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	if digest, size, err = copyHashed(io.Discard, file, MaxPutBytes); err != nil {
		return "", 0, err
	}
	return digest, size, nil
}

func copyVerified(to io.Writer, from io.Reader, digest string) error {
	got, _, err := copyHashed(to, from, MaxPutBytes)
	if err == nil && got != digest {
		return fmt.Errorf("%w: wanted %s, got %s", ErrMismatch, digest, got)
	}
	return err
}

func copyHashed(to io.Writer, from io.Reader, most int64) (digest string, size int64, err error) {
	sum := sha256.New()
	size, err = io.CopyBuffer(io.MultiWriter(to, sum), io.LimitReader(from, most+1), make([]byte, 256<<10))
	if err == nil && size > most {
		err = ErrTooLarge
	}
	return digestOf(sum), size, err
}

// Prune removes every file, partial ones too, that is not wanted.
func (d Dir) Prune(wanted map[string]bool) error {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if !wanted["sha256:"+entry.Name()] {
			err = errors.Join(err, os.RemoveAll(filepath.Join(string(d), entry.Name())))
		}
	}
	return err
}
