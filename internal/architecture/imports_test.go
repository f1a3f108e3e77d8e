package architecture

import (
	"go/parser"
	"go/token"
	"path"
	"strings"
	"testing"
)

const module = "github.com/muster/muster/"

// A package that matches from may not import one that matches to, unless it matches but.
var forbidden = []struct{ from, to, but, why string }{
	{`api`, `.*`, `internal/machine/bmcaddr`, "the public types stand alone"},
	{`client`, `.*`, `api`, "the public client must not drag the implementation into users' programs"},
	{`internal/(placement|ipam|rollout|lifecycle|waves|fit)`, `.*`, `api|internal/(text|lifecycle)`, "pure packages take a snapshot and know only the types"},
	{`internal/(agent|gateway|kubeconf|protocol|pki)(/.*)?`, `internal/manager(/.*)?`, ``, "a host knows the manager only through the protocol"},
	{`internal/network/.+`, `.*`, `api|internal/(network/.+|command|durable|kubewatch|protocol|text)`, "the network's packages serve agents and gateways, and know neither"},
	{`internal/machine/.+`, `.*`, `api|internal/(machine/.+|text)`, "the machines' packages know nothing of who drives them"},
	{`internal/durable(/.*)?`, `.*`, `internal/durable`, "files that survive a crash know nothing of their content"},
	{`internal/manager/controller(/.+)?`, `internal/manager/controller/.+`, ``, "controllers meet only through records, and their loop knows none of them"},
	{`internal/manager(/.*)?`, `internal/(agent|lab)(/.*)?`, ``, "a manager knows hosts only through the protocol"},
	{`internal/manager(/.*)?`, `internal/manager/kv/.+`, ``, "only the wiring picks a backend"},
	{`internal/manager/(store|kv)(/.*)?`, `.*`, `internal/(manager/kv|pki|durable|keyring)`, "the store knows nothing of what it keeps"},
	{`internal/agent`, `internal/agent/hostos/.+`, ``, "the agent must run the same on a real and a simulated host"},
	{`soak/checker`, `.*`, ``, "a checker that shared the product's code would share its mistakes"},
	{`(api|client|internal/.*)`, `internal/cli`, ``, "the wiring is on top"},
}

func TestImportsPointOneWay(t *testing.T) {
	edges := 0
	for name, content := range files(t, `.*\.go`) {
		from := path.Dir(name)
		// Tests, and the packages that exist for them, put sites together as the wiring does.
		if strings.HasSuffix(name, "_test.go") || strings.HasSuffix(from, "test") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, content, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range file.Imports {
			to, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if !ours {
				continue
			}
			edges++
			for _, rule := range forbidden {
				if matches(rule.from, from) && matches(rule.to, to) && !matches(rule.but, to) {
					t.Errorf("%s imports %s, but %s", name, to, rule.why)
				}
			}
		}
	}
	if edges == 0 {
		t.Fatal("found no import of the module's own packages")
	}
}
