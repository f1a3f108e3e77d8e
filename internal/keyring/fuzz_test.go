package keyring

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzAKeyFileReadsBackAndIsNeverQuoted(f *testing.F) {
	const key = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	for _, seed := range []string{key, key[:20] + "\r\n" + key[20:], "# old\n" + key + "\n\n " + key, key + "\n" + key[4:]} {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "key")
	f.Fuzz(func(t *testing.T, content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		ring, err := Read(path)
		if err != nil {
			if ring != nil || strings.Contains(err.Error(), key[8:16]) {
				t.Errorf("got %d bytes and %v", len(ring), err)
			}
			return
		}
		if err := ring.Write(path); err != nil {
			t.Fatal(err)
		}
		if again, err := Read(path); !ring.IsValid() || !bytes.Equal(again, ring) {
			t.Errorf("%x reads back as %x, %v", ring, again, err)
		}
	})
}
