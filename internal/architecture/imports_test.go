// Package architecture holds the test that keeps imports pointing one way.
package architecture

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/muster/muster/"

// A package that matches from may not import one that matches to, unless it matches but.
var forbidden = []struct{ from, to, but, why string }{
	{`api`, `.*`, `internal/machine/bmcaddr`, "the public types stand alone"},
	{`client`, `.*`, `api`, "the public client must not drag the implementation into users' programs"},
	{`internal/(placement|ipam|rollout)`, `.*`, `api|internal/text`, "pure packages take a snapshot and know only the types"},
	{`internal/(agent|gateway|kubeconf|protocol|pki)(/.*)?`, `internal/manager(/.*)?`, ``, "a host knows the manager only through the protocol"},
	{`internal/manager(/.*)?`, `internal/(agent|lab)(/.*)?`, ``, "a manager knows hosts only through the protocol"},
	{`internal/manager/controller/[^/]+`, `internal/manager/controller/.+`, ``, "controllers meet only through records"},
	{`internal/manager(/.*)?`, `internal/manager/kv/.+`, ``, "only the wiring picks a backend"},
	{`internal/manager/(store|kv)(/.*)?`, `.*`, `internal/(manager/kv|pki|durable|keyring)`, "the store knows nothing of what it keeps"},
	{`internal/agent`, `internal/agent/hostos/.+`, ``, "the agent must run the same on a real and a simulated host"},
	{`soak/checker`, `.*`, ``, "a checker that shared the product's code would share its mistakes"},
	{`(api|client|internal/.*)`, `internal/cli`, ``, "the wiring is on top"},
}

func TestImportsPointOneWay(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	matches := func(pattern, name string) bool { return regexp.MustCompile("^(" + pattern + ")$").MatchString(name) }
	edges := 0
	for line := range strings.Lines(string(out)) {
		names := strings.Fields(line)
		from := strings.TrimPrefix(names[0], module)
		// Packages that exist for tests put sites together, as the wiring does.
		if strings.HasSuffix(from, "test") {
			continue
		}
		for _, name := range names[1:] {
			to, ours := strings.CutPrefix(name, module)
			if !ours {
				continue
			}
			edges++
			for _, rule := range forbidden {
				if matches(rule.from, from) && matches(rule.to, to) && !matches(rule.but, to) {
					t.Errorf("%s imports %s, but %s", from, to, rule.why)
				}
			}
		}
	}
	if edges == 0 {
		t.Fatal("go list showed no import of the module's own packages")
	}
}
