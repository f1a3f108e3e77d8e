package admission

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// filled is a store with the given room, of which a tenant uses the given bytes.
type filled struct {
	store.View
	room store.Room
	used int64
}

func (f filled) Room() store.Room         { return f.room }
func (f filled) Usage(string) store.Usage { return store.Usage{Bytes: f.used} }

func TestWhatAChangeMayAdd(t *testing.T) {
	secret := func(note string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "s", Annotations: map[string]string{"note": note}}}
	}
	var noise strings.Builder
	for noise.Len() < 250<<10 {
		noise.WriteString(rand.Text())
	}
	random, plain := noise.String(), strings.Repeat("x", noise.Len())
	small := store.Room{Largest: 100 << 10}
	full := store.Room{Capacity: 700 << 20, Space: kv.Space{Quota: 2 << 30, InUse: 1900 << 20}}
	assumed := full
	assumed.Assumed = true
	for name, c := range map[string]struct {
		before, after string
		room          store.Room
		used          int64
		want          string
	}{
		"it compresses worse":         {plain, random, small, 0, "KiB compressed"},
		"and the store is full":       {plain, random, full, 0, "close to its quota"},
		"and it grows by a byte":      {plain, random + "x", full, 0, "close to its quota"},
		"the quota is only assumed":   {plain, random, assumed, 0, "<nil>"},
		"it shrinks past the limit":   {random, random[:200<<10], small, 0, "<nil>"},
		"it shrinks in a full store":  {plain, "x", full, 0, "<nil>"},
		"a small one, over the share": {"", plain[:10<<10], small, 1200 << 10, "<nil>"},
		"and far over it":             {"", plain[:10<<10], small, 1275 << 10, "spec.maxBytes"},
	} {
		records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(records.Close)
		if err := records.Update(t.Context(), func(tx *store.Tx) error {
			tenant := &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: api.TenantSpec{MaxBytes: new(resource.MustParse("1Mi"))}}
			if err := record.Tenants.Put(tx, tenant); err != nil {
				return err
			}
			return record.Secrets.Put(tx, secret(c.before))
		}); err != nil {
			t.Fatal(err)
		}
		err = checkSize(filled{records.Snapshot(), c.room, c.used}, record.Secrets.Kind, secret(c.before), secret(c.after))
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}
