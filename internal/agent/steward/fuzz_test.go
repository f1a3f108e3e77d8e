package steward

import (
	"regexp"
	"testing"
)

// A manifest comes from a Secret, and its refusal goes into a condition.
func FuzzAManifestsRefusalQuotesNothing(f *testing.F) {
	for _, seed := range []string{
		"apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n---\n---\n{kind: B}", `{"apiVersion":"v1","kind":"List","items":[{"kind":"A"},3]}`,
		"\xff\xfek\x00i\x00n\x00d\x00:\x00", "a: &a [*a]",
	} {
		f.Add([]byte(seed))
	}
	fixed := regexp.MustCompile(`^document \d+ is [A-Za-z ]+$`)
	f.Fuzz(func(t *testing.T, text []byte) {
		if objects, err := parseManifest(text); err != nil && (objects != nil || !fixed.MatchString(err.Error())) {
			t.Errorf("got %v and %v", objects, err)
		}
	})
}
