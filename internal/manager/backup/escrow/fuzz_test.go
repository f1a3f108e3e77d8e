package escrow

import (
	"bytes"
	"compress/flate"
	"errors"
	"testing"

	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/store"
)

// emptyStore is as much of a View as sealing needs.
type emptyStore struct{ store.View }

func (emptyStore) Get(*store.Kind, string) store.Object { return nil }

func (emptyStore) Format() int { return 2 }

// The input is tried as a seal, and as the contents of one.
func FuzzASealOpensOnlyUnchangedAndForItsCluster(f *testing.F) {
	f.Add([]byte(`{"format":2,"cluster":{"metadata":{"name":"shop"}},"hosts":[{}]}`), uint16(0))
	f.Add([]byte(`{"format":3}`), uint16(200))
	view, key := emptyStore{}, keyring.New()
	aead, err := sealer(view, key, "shop")
	if err != nil {
		f.Fatal(err)
	}
	packer, _ := flate.NewWriter(nil, flate.NoCompression)
	f.Fuzz(func(t *testing.T, input []byte, bit uint16) {
		var packed bytes.Buffer
		packer.Reset(&packed)
		_, _ = packer.Write(input)
		_ = packer.Close()
		sealed := aead.Seal(nil, nil, packed.Bytes(), nil)
		if contents, err := Open(view, key.With(keyring.New()), "shop", sealed); errors.Is(err, ErrForeign) || err == nil && contents.Format > view.Format() {
			t.Errorf("its own seal gives %+v, %v", contents, err)
		}
		damaged := bytes.Clone(sealed)
		damaged[int(bit/8)%len(damaged)] ^= 1 << (bit % 8)
		for _, c := range []struct {
			uid    string
			sealed []byte
		}{{"shop", input}, {"shop", damaged}, {"bank", sealed}} {
			if _, err := Open(view, key, c.uid, c.sealed); !errors.Is(err, ErrForeign) {
				t.Errorf("%q for %s gives %v", c.sealed, c.uid, err)
			}
		}
	})
}
