package screen

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/text"
)

func TestHowOutputIsSplitIntoWritesDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var given []byte
		for _, piece := range rapid.SliceOf(rapid.SampledFrom([]string{"a", "\n", "é", "✓", "💻", "\x1b", "\u009b", "\u202e", "\xe2\x80", "\xae", "\xc2", "\x9b"})).Draw(t, "pieces") {
			given = append(given, piece...)
		}
		var shown, kept bytes.Buffer
		forPeople, forPrograms := New(&shown), New(&kept)
		forPrograms.CarryData()
		for rest := given; len(rest) > 0; {
			size := rapid.IntRange(1, min(len(rest), 5)).Draw(t, "size")
			for _, w := range []*Writer{forPeople, forPrograms} {
				if n, err := w.Write(rest[:size]); n != size || err != nil {
					t.Fatalf("wrote %d of %d: %v", n, size, err)
				}
			}
			rest = rest[size:]
		}
		forPeople.Flush()
		if shown.String() != text.Escape(string(given)) || !bytes.Equal(kept.Bytes(), given) {
			t.Fatalf("%q was shown as %q and kept as %q", given, &shown, &kept)
		}
	})
}
