package store_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/store"
)

type (
	part struct {
		Name  string `json:"name,omitempty"`
		Claim string `json:"claim,omitempty"`
		Size  int64  `json:"size,omitempty"`
	}
	embedded struct {
		Inner part `json:"inner,omitzero"`
	}
	machine struct {
		metav1.ObjectMeta `json:"metadata"`
		embedded

		Text  string          `json:"text,omitempty"`
		Order *part           `json:"order,omitempty"`
		Parts []part          `json:"parts,omitempty"`
		Bays  map[string]part `json:"bays,omitempty"`
	}
	// laterMachine is the same kind in a later build, which may have any fields.
	laterMachine struct {
		metav1.ObjectMeta
		whole json.RawMessage
	}
)

func (m *laterMachine) MarshalJSON() ([]byte, error) { return m.whole, nil }

func (m *laterMachine) UnmarshalJSON(whole []byte) error {
	m.Name, m.whole = "m", slices.Clone(whole)
	return nil
}

var (
	machines      = store.NewTable[machine](store.Kind{Name: "machines", Sealed: true})
	laterMachines = store.NewTable[laterMachine](store.Kind{Name: "machines", Sealed: true})
)

func TestARewriteKeepsTheFieldsOfALaterBuild(t *testing.T) {
	const refused = ""
	for _, c := range []struct {
		title, stored string
		edit          func(*machine)
		want          string
	}{
		{"at the top, with every digit", `"x":9007199254740993`, func(m *machine) { m.Text = "t" }, `"text":"t","x":9007199254740993`},
		{"beside a field that is cleared", `"text":"t","x":1`, func(m *machine) { m.Text = "" }, `"x":1`},
		{"in a struct that was left out", `"inner":{"x":1}`, func(m *machine) { m.Inner.Size = 2 }, `"inner":{"size":2,"x":1}`},
		{"in a struct that is now left out", `"inner":{"size":2,"x":1}`, func(m *machine) { m.Inner.Size = 0 }, `"inner":{"x":1}`},
		{"behind a pointer", `"order":{"name":"a","x":1}`, func(m *machine) { m.Order.Size = 2 }, `"order":{"name":"a","size":2,"x":1}`},
		{"not past its removal", `"order":{"name":"a","x":1}`, func(m *machine) { m.Order, m.Text = nil, "t" }, `"text":"t"`},
		{"nor for its successor", `"order":{"name":"a","x":1}`, func(m *machine) { m.Order.Name = "b" }, `"order":{"name":"b"}`},
		{
			"in a map", `"bays":{"a":{"x":1},"b":{"x":2}}`,
			func(m *machine) { m.Bays = map[string]part{"b": {Size: 2}} }, `"bays":{"b":{"size":2,"x":2}}`,
		},
		{
			"in a list whose elements come, go, move and change", `"parts":[{"name":"a","x":1},{"name":"b","x":2},{"name":"c","x":3}]`,
			func(m *machine) { m.Parts = []part{{Name: "new"}, {Name: "c", Size: 2}, {Name: "b"}} },
			`"parts":[{"name":"new"},{"name":"c","size":2,"x":3},{"name":"b","x":2}]`,
		},
		{
			"not for a host's next claim", `"parts":[{"name":"a","claim":"1","x":1}]`,
			func(m *machine) { m.Parts[0].Claim = "2" }, `"parts":[{"name":"a","claim":"2"}]`,
		},
		{
			"in nameless elements that are unchanged", `"parts":[{"size":1,"x":1},{"size":2,"x":2}]`,
			func(m *machine) { m.Parts = m.Parts[1:] }, `"parts":[{"size":2,"x":2}]`,
		},
		{"a nameless element that may have changed", `"parts":[{"size":1,"x":1}]`, func(m *machine) { m.Parts[0].Size = 2 }, refused},
		{
			"elements of one name that have changed", `"parts":[{"name":"a","size":1,"x":1},{"name":"a","size":2,"x":2}]`,
			func(m *machine) { m.Parts[0].Size, m.Parts[1].Size = 3, 4 }, refused,
		},
	} {
		t.Run(c.title, func(t *testing.T) {
			backend := memkv.New()
			openAs := func(kind *store.Kind) *store.Store {
				return openWith(t, backend, store.Options{Kinds: []*store.Kind{kind}, Key: options.Key})
			}
			record := func(fields string) json.RawMessage {
				return json.RawMessage(`{"metadata":{"name":"m","later":true},` + fields + `}`)
			}
			later := openAs(laterMachines.Kind)
			succeed(t, later.Update(t.Context(), func(tx *store.Tx) error {
				return laterMachines.Put(tx, &laterMachine{ObjectMeta: named("m"), whole: record(c.stored)})
			}))
			s := openAs(machines.Kind)
			change := func(edit func(*machine)) error {
				return s.Update(t.Context(), func(tx *store.Tx) error {
					var m machine
					encoded, _ := json.Marshal(machines.Get(tx, "m"))
					_ = json.Unmarshal(encoded, &m)
					edit(&m)
					return machines.Put(tx, &m)
				})
			}
			if succeed(t, change(func(*machine) {})); s.Commits() != 0 {
				t.Error("a write that changes nothing made a commit")
			}
			// A second write starts from what the first left in memory.
			succeed(t, change(func(m *machine) { m.Generation = 1 }))
			err := change(func(m *machine) { m.Generation = 0; c.edit(m) })
			if c.want == refused {
				if !errors.Is(err, store.ErrUnknownFields) {
					t.Errorf("the write gave %v", err)
				}
				return
			}
			succeed(t, err)
			if got := laterMachines.Get(openAs(laterMachines.Kind).Snapshot(), "m").whole; !reflect.DeepEqual(tree(got), tree(record(c.want))) {
				t.Errorf("got %s, want %s", got, record(c.want))
			}
		})
	}
}

func tree(encoded []byte) (fields map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	_ = decoder.Decode(&fields)
	return fields
}
