package admission

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func TestNewFieldsWaitForTheirFormatAtAnyDepth(t *testing.T) {
	type Leaf struct {
		Old  string   `json:"old"`
		New  *bool    `json:"new" since:"2"`
		More []string `json:"more" since:"2"`
	}
	type spec struct {
		Leaf
		List  []Leaf           `json:"list"`
		Named map[string]*Leaf `json:"named"`
	}
	type thing struct {
		metav1.ObjectMeta `json:"metadata"`

		Spec   spec `json:"spec"`
		Status Leaf `json:"status"`
	}
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize), FirstFormat: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	after := func(change func(*store.Tx) error) store.View {
		if err := records.Update(t.Context(), change); err != nil {
			t.Fatal(err)
		}
		return records.Snapshot()
	}
	old := after(func(tx *store.Tx) error {
		return record.Members.Put(tx, &api.Member{ObjectMeta: metav1.ObjectMeta{Name: "m3"}})
	})
	raised := after(func(tx *store.Tx) error { return tx.RaiseFormat(2) })

	set := Leaf{New: new(false)}
	for _, c := range []struct {
		since   int
		thing   thing
		refusal string
	}{
		{0, thing{Spec: spec{Leaf: Leaf{Old: "x", More: []string{}}, List: []Leaf{{Old: "x"}}, Named: map[string]*Leaf{"a": nil}}, Status: set}, ""},
		{0, thing{Spec: spec{Leaf: set}}, "spec.new: this needs format 2"},
		{0, thing{Spec: spec{List: []Leaf{{}, set}}}, "spec.list[1].new: this needs format 2"},
		{0, thing{Spec: spec{Named: map[string]*Leaf{"a": {More: []string{"x"}}}}}, "spec.named[a].more: this needs format 2"},
		{2, thing{}, "this needs format 2"},
	} {
		kind := &store.Kind{Name: "things", Since: c.since}
		err := Rules().Check(old, kind, nil, &c.thing)
		if (err == nil) != (c.refusal == "") || err != nil && (!apierrors.IsForbidden(err) || !strings.Contains(err.Error(), c.refusal) || !strings.HasSuffix(err.Error(), "m3")) {
			t.Errorf("at format 1, got %v, want %q", err, c.refusal)
		}
		if err := Rules().Check(raised, kind, nil, &c.thing); err != nil {
			t.Errorf("at format 2: %v", err)
		}
	}
}
