package atrest

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/keyring"
)

// The input replaces some bytes of an encrypted file of two chunks.
func FuzzDamageIsNeverReadAsContent(f *testing.F) {
	f.Add(uint32(0), uint32(0), []byte{})
	f.Add(uint32(22), uint32(3), []byte("-> other\n\n-> "))
	f.Add(uint32(66_000), uint32(1<<20), []byte{})
	dir, key, plain := blob.Dir(f.TempDir()), keyring.New(), content[:70_000]
	var whole bytes.Buffer
	if _, err := encrypt(&whole, bytes.NewReader(plain), key); err != nil {
		f.Fatal(err)
	}
	path, _ := dir.Path(digest)
	f.Fuzz(func(t *testing.T, at, cut uint32, put []byte) {
		from := int(at) % whole.Len()
		damaged := slices.Concat(whole.Bytes()[:from], put, whole.Bytes()[min(from+int(cut), whole.Len()):])
		must(t, os.WriteFile(path+Suffix, damaged, 0o600))
		var got []byte
		file, err := Open(dir, digest, key)
		if err == nil {
			defer file.Close()
			got, err = io.ReadAll(file)
		}
		if intact := bytes.Equal(damaged, whole.Bytes()); !bytes.HasPrefix(plain, got) || intact && (err != nil || len(got) != len(plain)) || !intact && !errors.Is(err, blob.ErrMismatch) {
			t.Errorf("intact: %t, and it gives %d bytes and %v", intact, len(got), err)
		}
	})
}
