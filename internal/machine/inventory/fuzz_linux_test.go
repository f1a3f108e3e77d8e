package inventory

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func wantShortAndPrintable(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if len(name) > longestText || !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("got %q", name)
		}
	}
}

func FuzzANeighborHasPrintableNames(f *testing.F) {
	f.Add([]byte("\x02\x07\x04\x02\x00\x00\x00\x00\x01\x04\x05\x05Eth1\x06\x02\x00\x78\x0a\x05leaf\x1b\x00\x00"))
	f.Add([]byte("\x02\x06\x05\x01\x0a\x00\x00\x01\x04\x02\x07\x00\x06\x02\xff\xff"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		found, ok := parseLLDP(payload)
		if ok && (found.neighbor.System == "" || found.neighbor.Port == "" || found.ttl <= 0) {
			t.Errorf("%+v counts", found)
		}
		wantShortAndPrintable(t, found.neighbor.System, found.neighbor.Port)
	})
}

func FuzzAPageEndsWhereItsHeaderSays(f *testing.F) {
	f.Add([]byte("\x00\x80\x00\x04ESIRxx"))
	f.Add([]byte("\x00\x89\xff\xff\x1b[\xc3\x00"))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content []byte) {
		if err := os.WriteFile(filepath.Join(dir, "page"), content, 0o600); err != nil {
			t.Fatal(err)
		}
		page := vpdPage(node(dir), "page")
		if len(page) > 0 && (!bytes.HasPrefix(content[4:], page) || len(page) > int(content[2])<<8|int(content[3])) {
			t.Errorf("got %q", page)
		}
		// ATA's strings are whole words.
		wantShortAndPrintable(t, ataText(page[:len(page)&^1]))
	})
}
