package backup_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/muster/muster/internal/keyring"
)

// The input is tried as a file, and as the content of a file whose checksum is right.
func FuzzNoBackupOpensWithoutItsSeal(f *testing.F) {
	f.Add([]byte("muster-backup 1 4294967296\nshort"))
	f.Add([]byte("muster-backup 2 0\n"))
	f.Add(fmt.Appendf(nil, `{"key":%q,"image":{"format":1,"revision":2,"records":{"hosts/h1":"AAAAAAAAAAIAe30="}}}`, keyring.Ring(key).ID()))
	packer := gzip.NewWriter(nil)
	f.Fuzz(func(t *testing.T, input []byte) {
		var body bytes.Buffer
		packer.Reset(&body)
		must(packer.Write(input))
		must(0, packer.Close())
		forged := append(fmt.Appendf(nil, "muster-backup 1 %d\n", body.Len()), body.Bytes()...)
		checksum := sha256.Sum256(forged)
		if open(input) == nil || open(append(append(forged, checksum[:]...), checksum[:]...)) == nil {
			t.Error("it opens")
		}
	})
}
