package keyring

import (
	"bytes"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAKeyFileIsReadWholeOrRefused(t *testing.T) {
	a, b := New(), New()
	first, second := base64.StdEncoding.EncodeToString(a), base64.StdEncoding.EncodeToString(b)
	for content, want := range map[string]Ring{
		first:                          a,
		first[:20] + "\n" + first[20:]: a,
		first + "\n" + second + "\n":   a.With(b),
		"# old\r\n" + first + "\r\n\r\n" + second: a.With(b),
		"":                                nil,
		"# none\n":                        nil,
		first + second:                    nil,
		first + "\n" + second[:40]:        nil,
		first + "\n" + second + "\x00":    nil,
		strings.Repeat(first+"\n", 30000): nil,
	} {
		path := filepath.Join(t.TempDir(), "key")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Read(path)
		if !bytes.Equal(got, want) || (err == nil) != (want != nil) || err != nil && (!strings.Contains(err.Error(), path) || strings.Contains(err.Error(), first)) {
			t.Errorf("%.100q gives %v, and %v", content, got.IDs(), err)
		}
	}
}
