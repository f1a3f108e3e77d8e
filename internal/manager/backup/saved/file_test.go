package saved

import (
	"bytes"
	"compress/gzip"
	"io"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
)

func sealed(t testing.TB, secretBytes int) (c *Cluster, head, key []byte) {
	c = &Cluster{Cluster: &api.Cluster{}, Secrets: []*corev1.Secret{{Data: map[string][]byte{"k": bytes.Repeat([]byte("s"), secretBytes)}}}}
	head, key, err := c.Seal()
	if err != nil {
		t.Fatal(err)
	}
	return c, head, key
}

func TestAHeadOfAnySizeIsInvisibleToGzip(t *testing.T) {
	for _, size := range []int{1, partBytes, 3 << 20} {
		c, head, key := sealed(t, size)
		file := bytes.NewBuffer(head)
		packed := gzip.NewWriter(file)
		_, _ = io.WriteString(packed, "etcd")
		_ = packed.Close()

		if opened, err := Open(bytes.NewReader(file.Bytes()), key); err != nil || !reflect.DeepEqual(opened.Secrets, c.Secrets) {
			t.Errorf("a Secret of %d bytes does not come back: %v", size, err)
		}
		unpacked, err := gzip.NewReader(file)
		if err != nil {
			t.Fatal(err)
		}
		if content, err := io.ReadAll(unpacked); err != nil || string(content) != "etcd" {
			t.Errorf("with a Secret of %d bytes the file unpacks to %.20q: %v", size, content, err)
		}
	}
}

func TestAHeadThatIsCutShortOrChangedIsRefusedOrWhole(t *testing.T) {
	c, head, key := sealed(t, 10)
	for i := range head {
		if _, err := Open(bytes.NewReader(head[:i]), key); err == nil {
			t.Errorf("the first %d of %d bytes pass", i, len(head))
		}
		changed := bytes.Clone(head)
		changed[i] ^= 1
		if opened, err := Open(bytes.NewReader(changed), key); err == nil && !reflect.DeepEqual(opened.Secrets, c.Secrets) {
			t.Errorf("a change of byte %d gives %+v", i, opened.Secrets)
		}
	}
	_, _, otherKey := sealed(t, 10)
	if _, err := Open(bytes.NewReader(head), otherKey); err == nil {
		t.Error("another snapshot's key opens it")
	}
}

func FuzzOpen(f *testing.F) {
	_, head, key := sealed(f, 10)
	f.Add(head)
	f.Fuzz(func(t *testing.T, file []byte) {
		if opened, err := Open(bytes.NewReader(file), key); err == nil && len(opened.Secrets[0].Data["k"]) != 10 {
			t.Errorf("it opens to %+v", opened)
		}
	})
}
