// Package backup takes backups of a site's own store, and restores them.
//
// A file is the line "muster-backup FORMAT LENGTH", then LENGTH bytes of gzipped JSON, then the SHA-256 of all that,
// and last an HMAC of the checksum under the site's encryption key. The checksum tells damage without the key;
// the HMAC keeps whoever can write to backups from planting a token or a host in one.
package backup

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/store"
)

// Format is the version of the file. A later one is refused.
const Format = 1

const (
	firstLine = "muster-backup %d %d\n"
	// maxBytes bounds the JSON, packed or not.
	maxBytes = 4 << 30
)

// ErrNotABackup is the error for a file of another kind.
var ErrNotABackup = errors.New("it is not a backup of a Muster site; `muster backup FILE` makes one")

// Backup is a site's store at one instant.
type Backup struct {
	Taken time.Time `json:"taken"`
	// Muster is the version of the manager that took it.
	Muster string `json:"muster"`
	// Key is the ID of the encryption key that a restore needs. One taken while that replaced another needs both.
	Key string `json:"key"`
	// Releases are those whose files the backup names and does not hold.
	Releases []string    `json:"releases"`
	Image    store.Image `json:"image"`

	// checksum and seal are set by Read.
	checksum, seal []byte
}

func sealOf(key, message []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("muster-backup\x00"))
	mac.Write(message)
	return mac.Sum(nil)
}

// Encode returns the file, sealed with the one of the keys that the Backup names.
func (b *Backup) Encode(keys keyring.Ring) ([]byte, error) {
	var body bytes.Buffer
	packer := gzip.NewWriter(&body)
	if err := errors.Join(b.writeJSON(packer), packer.Close()); err != nil {
		return nil, err
	}
	line := fmt.Appendf(nil, firstLine, Format, body.Len())
	file := append(append(make([]byte, 0, len(line)+body.Len()+2*sha256.Size), line...), body.Bytes()...)
	checksum := sha256.Sum256(file)
	return append(append(file, checksum[:]...), sealOf(keys.Find(b.Key), checksum[:])...), nil
}

// Read reads a whole file and checks all that can be checked without the key.
func Read(from io.Reader) (*Backup, error) {
	const useAnother = "; use another copy, or an earlier backup"
	in := bufio.NewReader(from)
	line, err := in.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	var format, length int64
	switch fields, _ := fmt.Sscanf(string(line), firstLine, &format, &length); {
	case fields == 0:
		return nil, ErrNotABackup
	case format > Format:
		return nil, fmt.Errorf("it has format %d and this Muster reads up to %d; use the newer Muster that wrote it", format, Format)
	case fields < 2 || length < 0 || length > maxBytes:
		return nil, errors.New("its first line is damaged" + useAnother)
	}
	start := int64(len(line))
	file, size := bytes.NewBuffer(bytes.Clone(line)), start+length+2*sha256.Size
	if _, err := file.ReadFrom(io.LimitReader(in, size-start+1)); err != nil {
		return nil, err
	}
	if int64(file.Len()) < size {
		return nil, fmt.Errorf("it is cut short, with %d of its %d bytes"+useAnother, file.Len(), size)
	}
	content := file.Next(int(start + length))
	b := &Backup{checksum: file.Next(sha256.Size), seal: file.Next(sha256.Size)}
	if sum := sha256.Sum256(content); !bytes.Equal(sum[:], b.checksum) || file.Len() > 0 {
		return nil, errors.New("it is damaged: its checksum does not match" + useAnother)
	}
	body, err := gzip.NewReader(bytes.NewReader(content[start:]))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(body, maxBytes)).Decode(b)
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged: %w"+useAnother, err)
	}
	return b, nil
}

// WrongKeyError is the error for a backup of another encryption key.
type WrongKeyError struct{ Needs, Has string }

func (e WrongKeyError) Error() string {
	return fmt.Sprintf("it needs the encryption key %.20q and this one is %q; give the encryption.key of the site that it was taken from, as the site had it last", e.Needs, e.Has)
}

// CheckKey fails unless a Backup that was Read was sealed with one of the keys.
func (b *Backup) CheckKey(keys keyring.Ring) error {
	switch key := keys.Find(b.Key); {
	case key == nil:
		return WrongKeyError{Needs: b.Key, Has: keys.ID()}
	case !hmac.Equal(sealOf(key, b.checksum), b.seal):
		return errors.New("it was altered after it was taken: its seal does not match; use another copy, or an earlier backup")
	}
	return nil
}
