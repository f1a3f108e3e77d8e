package protocol

import (
	"strings"
	"testing"
)

func FuzzATokenHasOneSpelling(f *testing.F) {
	whole := Token{ID: "abcd2345", Secret: strings.Repeat("s", 26), Authority: strings.Repeat("0f", 32)}.Text()
	for _, seed := range []string{whole, " " + whole + "\r\n", whole[:50], whole + "." + whole, strings.ToUpper(whole)} {
		f.Add(seed)
	}
	_, refusal := ParseToken("")
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParseToken(text)
		if err == nil && token.Text() != strings.TrimSpace(text) {
			t.Errorf("%q was read as %q", text, token.Text())
		}
		if err != nil && err.Error() != refusal.Error() {
			t.Errorf("the refusal depends on the token: %v", err)
		}
	})
}
