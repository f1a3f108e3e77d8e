package importer

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

// read takes pairs of a file's name and its content.
func read(options Options, namesAndContents ...string) (*Inventory, error) {
	var files []File
	for i := 0; i < len(namesAndContents); i += 2 {
		files = append(files, File{namesAndContents[i], strings.NewReader(namesAndContents[i+1])})
	}
	return Read(files, options)
}

func mustRead(t *testing.T, namesAndContents ...string) *Inventory {
	t.Helper()
	inventory, err := read(Options{}, namesAndContents...)
	if err != nil {
		t.Fatal(err)
	}
	return inventory
}

func printed(t *testing.T, inventory *Inventory) string {
	t.Helper()
	var out bytes.Buffer
	if err := inventory.WriteYAML(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func expectOnce(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if n := strings.Count(text, want); n != 1 {
			t.Errorf("%q occurs %d times in:\n%s", want, n, text)
		}
	}
}

func TestOutputImportsToItself(t *testing.T) {
	inventory := mustRead(t, "a.csv", cleanTable, "b.yaml", sipCurrent)
	var list bytes.Buffer
	if err := inventory.WriteJSON(&list); err != nil {
		t.Fatal(err)
	}
	want := printed(t, inventory)
	for _, text := range []string{want, list.String()} {
		if got := printed(t, mustRead(t, "-", text)); got != want {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const cluster = "apiVersion: muster.dev/v1\nkind: Cluster\nmetadata: {name: a}\n"
	for content, want := range map[string]string{
		"":                                  "is empty",
		"PK\x03\x04":                        "save the sheet as CSV",
		"\x7fELF\x00":                       "not text",
		"h1,192.0.2.1":                      "no header row",
		"name,ip\n":                         "no hosts",
		"name,rack,Rack\nh1,a,b":            "columns 2 and 3",
		"name,rack\nh1,\"a\nh2,b\n":         "line 2 has a quote",
		"name,password\nh1,hunter2,x":       "has 3 cells",
		"name,bmc,password\nh1,b,hunter2":   "both a user name and a password",
		"name,bmc\nh1,ipmi://a:hunter2@b":   `"ipmi://***@b"`,
		"name\nh_\x1b[2J":                   `"h_\x1b[2J"`,
		`{"networks": []}`:                  "network data",
		"kind: A\nkind: B":                  "already defined",
		"kind: &a [*a]":                     "contains itself",
		"kind: Secret\nmetadata: {name: a}": "no host that uses them",
		"kind: Secret\ndata: {a: hunter2!}": "not base64",
		"kind: BareMetalHost\nspec: 3":      "spec must be a map",
		cluster + "spec: {controlPlane: {count: 1, stanby: 1}}":            `unknown field "spec.controlPlane.stanby"`,
		cluster + "spec: {controlPlane: {count: 2}}":                       "spec.controlPlane.count",
		"kind: SIPCluster\nspec: {nodes: {master: {count: {active: x}}}}":  `count.active is "x"`,
		"kind: SIPCluster\nspec: {nodes: {master: {spreadTopology: Row}}}": "PerRack or PerHost",
	} {
		if _, err := read(Options{}, "in", content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func FuzzWhatIsImportedIsValid(f *testing.F) {
	for _, seed := range []string{cleanTable, sipCurrent, sipEarliest, bareMetalHosts + hostSecrets, netBox, hardware + rufio("host: b1"), workbook(f)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		inventory, err := read(Options{}, "in", content)
		if err != nil {
			return
		}
		for _, host := range inventory.Hosts {
			if problems := host.Validate(); len(problems) > 0 {
				t.Error(problems)
			}
		}
	})
}

func BenchmarkTableOf10000(b *testing.B) {
	var table strings.Builder
	table.WriteString("name,address,bmc,username,password,rack\n")
	for i := range 10_000 {
		fmt.Fprintf(&table, "h%d,10.0.%d.%d,bmc%[1]d,admin,secret,r%[2]d\n", i, i/250, i%250+1)
	}
	for b.Loop() {
		inventory, err := read(Options{}, "in.csv", table.String())
		if err == nil {
			err = inventory.WriteYAML(&bytes.Buffer{})
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
