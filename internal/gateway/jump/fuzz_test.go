package jump

import (
	"strings"
	"testing"
)

func FuzzAConfigGivesNoMoreKeysThanItLists(f *testing.F) {
	key := "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + strings.Repeat("A", 43)
	f.Add([]byte(`{"format":1,"hostKeySeed":"` + strings.Repeat("A", 43) + `=","authorizedKeys":["` + key + `","command=\"x\" ` + key + `"]}`))
	f.Add([]byte(`{"format":2}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		if s, err := parse(content); err == nil && (s.hostKey == nil || len(s.keys) > len(s.AuthorizedKeys)) {
			t.Errorf("got %+v", s)
		}
	})
}
