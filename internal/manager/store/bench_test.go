package store_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/etcdkv"
)

// BenchmarkWrite writes 1 KiB records through the store and, as the peer, straight to etcd with one conditional write each.
func BenchmarkWrite(b *testing.B) {
	text := strings.Repeat("x", 1024)
	backend, err := etcdkv.Embed(b.Context(), b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = backend.Close() })
	s := open(b, backend)
	for _, writers := range []int{1, 64} {
		run := func(name string, write func(b *testing.B, writer, n int) error) {
			b.Run(fmt.Sprintf("%s/writers=%d", name, writers), func(b *testing.B) {
				var running sync.WaitGroup
				for writer := range writers {
					running.Go(func() {
						for n := writer; n < b.N; n += writers {
							succeed(b, write(b, writer, n))
						}
					})
				}
				running.Wait()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
			})
		}
		run("store", func(b *testing.B, writer, n int) error {
			return put(s, notes, note{ObjectMeta: named(fmt.Sprint(writers, "-", writer)), Text: text, Count: b.N + n})
		})
		versions := make([]uint64, writers)
		run("etcd", func(b *testing.B, writer, _ int) (err error) {
			key := fmt.Sprint("peer/", writers, "-", writer)
			versions[writer], err = backend.Commit(b.Context(), kv.Txn{Guard: key, Version: versions[writer], Ops: []kv.Op{{Key: key, Value: []byte(text)}}})
			return err
		})
	}
}
