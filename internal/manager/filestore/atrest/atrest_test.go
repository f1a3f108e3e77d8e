package atrest

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/record"
)

const telltale = "a tenant's ConfigMap"

var (
	content = bytes.Repeat([]byte(telltale), 40_000)
	digest  = fmt.Sprintf("sha256:%x", sha256.Sum256(content))
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantNothingPlain(t *testing.T, dir blob.Dir) {
	t.Helper()
	files, _ := os.ReadDir(string(dir))
	for _, file := range files {
		if kept, _ := os.ReadFile(string(dir) + "/" + file.Name()); bytes.Contains(kept, []byte(telltale)) {
			t.Fatalf("%s is plain", file.Name())
		}
	}
}

func TestNoPartOfAFileIsEverPlain(t *testing.T) {
	dir, key := blob.Dir(t.TempDir()), keyring.New()
	watched := func() io.Reader {
		from := bytes.NewReader(content)
		return blob.ReaderFunc(func(p []byte) (int, error) {
			wantNothingPlain(t, dir)
			return from.Read(p)
		})
	}
	added, size, err := Add(dir, key, watched())
	if err != nil || added != digest || size != int64(len(content)) {
		t.Fatalf("added %s of %d bytes: %v", added, size, err)
	}
	must(t, Put(dir, digest, key, watched()))
	if err := Put(dir, digest, key, bytes.NewReader(content[1:])); !errors.Is(err, blob.ErrMismatch) {
		t.Errorf("other content got %v", err)
	}
	wantNothingPlain(t, dir)
	file, err := Open(dir, digest, key)
	must(t, err)
	defer file.Close()
	must(t, iotest.TestReader(file, content))
	if Verify(dir, digest, keyring.New()) == nil || Verify(dir, digest, nil) == nil {
		t.Error("it opens without its key")
	}
}

func TestDamageIsNeverReadAsContent(t *testing.T) {
	dir, key := blob.Dir(t.TempDir()), keyring.New()
	must(t, Put(dir, digest, key, bytes.NewReader(content)))
	path, _ := dir.Path(digest)
	whole, err := os.ReadFile(path + Suffix)
	must(t, err)
	const chunk = 64<<10 + 16
	lastChunk := len(content)%(64<<10) + 16
	damaged := [][]byte{nil, whole[:100], whole[:len(whole)-1], whole[:len(whole)-lastChunk], whole[:len(whole)-chunk], append(slices.Clone(whole), 0)}
	for at := 0; at < len(whole); at += 1 + at/8 {
		flipped := slices.Clone(whole)
		flipped[at] ^= 4
		damaged = append(damaged, flipped)
	}
	for i, variant := range damaged {
		must(t, os.WriteFile(path+Suffix, variant, 0o600))
		var read []byte
		file, err := Open(dir, digest, key)
		if err == nil {
			read, err = io.ReadAll(file)
			must(t, file.Close())
		}
		if !errors.Is(err, blob.ErrMismatch) || !bytes.HasPrefix(content, read) {
			t.Errorf("variant %d gave %d bytes, and %v", i, len(read), err)
		}
	}
}

func TestEncryptingInPlaceMayBeCutOff(t *testing.T) {
	dir := blob.Dir(t.TempDir())
	// Two Snapshots from before there was a SpecKey have one file, and each alone opens it.
	keys := KeyFrom(&record.DataKeys{EncryptionKey: keyring.New()}).With(KeyFrom(&record.DataKeys{EncryptionKey: keyring.New()}))
	whole := func(from io.Reader) io.Reader { return from }
	must(t, dir.Put(digest, bytes.NewReader(content)))
	if Encrypt(dir, digest, keys, iotest.TimeoutReader) == nil {
		t.Fatal("a failed read went unnoticed")
	}
	must(t, dir.Verify(digest))
	must(t, Encrypt(dir, digest, keys, whole))

	// Where both forms are there, the one that is whole stays.
	path, _ := dir.Path(digest)
	must(t, os.WriteFile(path, content[1:], 0o600))
	must(t, errors.Join(Encrypt(dir, digest, keys, whole), Verify(dir, digest, keys)))
	must(t, errors.Join(os.Truncate(path+Suffix, 1000), dir.Put(digest, bytes.NewReader(content)), Encrypt(dir, digest, keys, whole)))
	wantNothingPlain(t, dir)
	for _, key := range keys.Keys() {
		must(t, Verify(dir, digest, key))
	}
}
