package etcd

import (
	"bytes"
	"fmt"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/apiserver/pkg/storage/value/encrypt/secretbox"

	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

// apiServerWith returns what an API server with these keys encrypts and decrypts Secrets with.
func apiServerWith(keys ...[]byte) value.Transformer {
	var providers []value.PrefixTransformer
	for _, key := range keys {
		providers = append(providers, value.PrefixTransformer{Prefix: []byte(kubeconf.SecretPrefix), Transformer: secretbox.NewSecretboxTransformer([32]byte(key))})
	}
	return value.NewPrefixTransformers(nil, providers...)
}

func TestEverySecretIsRewrittenUnderThePresentKey(t *testing.T) {
	b, ctx, unused := newBench(t), t.Context(), value.DefaultContext("")
	b.start(1)
	keys := [][]byte{bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32), bytes.Repeat([]byte{3}, 32)}
	kv := pb.NewKVClient(b.steward(protocol.Orders{}).conns["h1"])
	put := func(key string, content []byte) {
		testenv.Eventually(t, "etcd takes a write", func() error {
			_, err := kv.Put(ctx, &pb.PutRequest{Key: []byte(key), Value: content})
			return err
		})
	}
	get := func(key string) []byte { return must(kv.Range(ctx, &pb.RangeRequest{Key: []byte(key)})).Kvs[0].Value }
	secrets := map[string][]byte{}
	for i := range 3*secretsPerPage + 1 {
		// A page of these is more than gRPC takes by default.
		name, plain := fmt.Sprint(secretsPrefix, "default/", i), bytes.Repeat([]byte{byte(i)}, 200<<10)
		secrets[name] = plain
		put(name, must(apiServerWith(keys[i%3]).TransformToStorage(ctx, plain, unused)))
	}
	put(secretsPrefix+"default/damaged", []byte(kubeconf.SecretPrefix))
	expect := func(reader value.Transformer) {
		t.Helper()
		for name, want := range secrets {
			if plain, _, err := reader.TransformFromStorage(ctx, get(name), unused); err != nil || !bytes.Equal(plain, want) {
				t.Fatalf("%s cannot be read: %v", name, err)
			}
		}
	}
	expect(apiServerWith(keys...))

	stale := must(kv.Range(ctx, &pb.RangeRequest{Key: []byte(secretsPrefix + "default/1")})).Kvs[0]
	node := b.node(1)
	node.ControlPlane = &protocol.ControlPlane{EncryptionKey: keys[0], OtherEncryptionKeys: keys[1:]}
	testenv.Eventually(t, "the Secrets are rewritten", func() error { return RewriteSecrets(ctx, Config{Node: node, TLS: b.security}) })
	must(0, replace(ctx, kv, stale, []byte("overtaken")))
	expect(apiServerWith(keys[0]))
}
