package login

import (
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func TestASiteCannotBorrowAnothersClient(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	site := api.Login{Issuer: "https://id.example", ClientID: "muster"}
	production, _ := KeepFor("https://production")
	other, _ := KeepFor("https://other")
	if err := production.Begin(t.Context(), &Session{Site: site, Server: "https://production", ServerAuthority: []byte("ca")}); err != nil {
		t.Fatal(err)
	}
	for _, authority := range []string{"", "another"} {
		if err := other.CheckClient(site, []byte(authority)); err == nil || !strings.Contains(err.Error(), "https://production") {
			t.Errorf("with the CA %q: %v", authority, err)
		}
	}
	for what, err := range map[string]error{
		"the site itself": production.CheckClient(site, nil), "another of its addresses": other.CheckClient(site, []byte("ca")),
		"a site with its own client": other.CheckClient(api.Login{Issuer: site.Issuer, ClientID: "lab"}, nil),
	} {
		if err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}
}
