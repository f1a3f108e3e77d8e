// Package atrest keeps clusters' snapshots encrypted in a manager's directory of files.
//
// A file keeps the digest of its plain content, which is what agents, users and other managers get. Encrypted, it is the
// age file DIGEST.age. Its key comes from its Snapshot's sealed record and not from the site's key, so replacing that
// rewrites no file, and a copy of the file is of no use once the record has gone.
package atrest

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"filippo.io/age"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Suffix ends the name of an encrypted file.
const Suffix = ".age"

const (
	// since is the first format of the store whose managers read encrypted files.
	since       = 2
	stanzaType  = "muster.dev/snapshot-key"
	bufferBytes = 256 << 10
)

// IsDue reports whether snapshots' files are to be encrypted. Until then managers may run that read only plain ones.
func IsDue(view store.View) bool { return view.Format() >= since }

// KeyFrom returns the key of a snapshot's file.
func KeyFrom(keys *record.DataKeys) keyring.Ring {
	// A snapshot from before there was a SpecKey gets no new secret: earlier backups would lack that, and could not open the file.
	secret := keys.SpecKey
	if secret == nil {
		secret = keys.EncryptionKey
	}
	if len(secret) == 0 {
		return nil
	}
	return keyring.Ring(secret).Derive("muster.dev/snapshot-file")
}

// KeysOf returns the keys of the Snapshots that have a file. A Release's file has none.
func KeysOf(view store.View, digest string) (ring keyring.Ring) {
	for snapshot := range record.SnapshotsWithFile(view, digest) {
		if keys := record.SnapshotKeys.Get(view, snapshot); keys != nil {
			ring = ring.With(KeyFrom(keys))
		}
	}
	return ring
}

// KeysToWrite is KeysOf, or nil for a file that is to stay plain for now.
func KeysToWrite(view store.View, digest string) keyring.Ring {
	if !IsDue(view) {
		return nil
	}
	return KeysOf(view, digest)
}

// Has reports whether a file is there in either form, without reading it.
func Has(dir blob.Dir, digest string) bool {
	// The plain one goes only once the other is there, so it is looked for first.
	return dir.Has(digest) || isEncrypted(dir, digest)
}

func isEncrypted(dir blob.Dir, digest string) bool {
	path, err := dir.Path(digest)
	if err == nil {
		_, err = os.Stat(path + Suffix)
	}
	return err == nil
}

// Remove removes a file in both forms.
func Remove(dir blob.Dir, digest string) error {
	path, err := dir.Path(digest)
	if err != nil {
		return err
	}
	for _, form := range []string{path, path + Suffix} {
		if err := os.Remove(form); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Open returns a file's plain content. Of an encrypted file it gives only what has been authenticated.
func Open(dir blob.Dir, digest string, keys keyring.Ring) (io.ReadSeekCloser, error) {
	path, err := dir.Path(digest)
	if err != nil {
		return nil, err
	}
	switch file, err := os.Open(path); {
	case err == nil:
		return file, nil
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	return openEncrypted(path+Suffix, keys)
}

func openEncrypted(path string, keys keyring.Ring) (io.ReadSeekCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	plain, size, err := age.DecryptReaderAt(file, size, keyring.Age{Ring: keys, Type: stanzaType})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", blob.ErrMismatch, err), file.Close())
	}
	content := io.NewSectionReader(plain, 0, size)
	return &decrypted{Closer: file, content: content, buffer: bufio.NewReaderSize(content, bufferBytes)}, nil
}

// decrypted reads ahead, since age allocates a chunk for each read, however short.
type decrypted struct {
	io.Closer
	content *io.SectionReader
	buffer  *bufio.Reader
}

func (d *decrypted) Read(into []byte) (int, error) {
	n, err := d.buffer.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", blob.ErrMismatch, err)
	}
	return n, err
}

func (d *decrypted) Seek(offset int64, whence int) (int64, error) {
	if whence == io.SeekCurrent {
		offset -= int64(d.buffer.Buffered())
	}
	d.buffer.Reset(d.content)
	return d.content.Seek(offset, whence)
}

// Verify reads a file and checks it against its digest.
func Verify(dir blob.Dir, digest string, keys keyring.Ring) error {
	file, err := Open(dir, digest, keys)
	if err != nil {
		return err
	}
	return drain(file, digest)
}

func drain(file io.ReadCloser, digest string) error {
	defer file.Close()
	_, err := io.Copy(io.Discard, blob.Verified(file, digest))
	return err
}

// Put keeps content if it matches the digest. Without keys it stays plain.
func Put(dir blob.Dir, digest string, keys keyring.Ring, content io.Reader) error {
	if keys == nil {
		return dir.Put(digest, content)
	}
	if err := putEncrypted(dir, digest, keys, blob.Verified(content, digest)); err != nil {
		return err
	}
	return removePlain(dir, digest)
}

func putEncrypted(dir blob.Dir, digest string, keys keyring.Ring, content io.Reader) error {
	path, err := dir.Path(digest)
	if err != nil {
		return err
	}
	return durable.WriteFrom(path+Suffix, 0o600, func(to io.Writer) error {
		_, err := encrypt(to, content, keys)
		return err
	})
}

func removePlain(dir blob.Dir, digest string) error {
	path, _ := dir.Path(digest)
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Add is Put for content whose digest is not known beforehand.
func Add(dir blob.Dir, keys keyring.Ring, content io.Reader) (digest string, size int64, err error) {
	if keys == nil {
		return dir.Add(content)
	}
	sum := sha256.New()
	err = durable.WriteNamed(string(dir), 0o600, func(to io.Writer) (string, error) {
		size, err = encrypt(to, io.TeeReader(content, sum), keys)
		return fmt.Sprintf("%x%s", sum.Sum(nil), Suffix), err
	})
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), size, err
}

func encrypt(to io.Writer, content io.Reader, keys keyring.Ring) (int64, error) {
	encrypter, err := age.Encrypt(to, keyring.Age{Ring: keys, Type: stanzaType})
	if err != nil {
		return 0, err
	}
	size, err := io.Copy(encrypter, io.LimitReader(content, blob.MaxBytes+1))
	switch {
	case err != nil:
		return size, err
	case size > blob.MaxBytes:
		return size, blob.ErrTooLarge
	}
	return size, encrypter.Close()
}

// Encrypt replaces a plain file, which it reads through watch. It may be cut off and run again.
// A file that is damaged is encrypted as it is: it still holds a tenant's data, and may be the last copy.
func Encrypt(dir blob.Dir, digest string, keys keyring.Ring, watch func(io.Reader) io.Reader) error {
	path, err := dir.Path(digest)
	if err != nil {
		return err
	}
	plain, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer plain.Close()
	if done, err := openEncrypted(path+Suffix, keys); err != nil || drain(done, digest) != nil {
		if err := putEncrypted(dir, digest, keys, watch(plain)); err != nil {
			return err
		}
	}
	return removePlain(dir, digest)
}
