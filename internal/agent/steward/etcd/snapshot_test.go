package etcd

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"io"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func TestOnlyALastSnapshotComesFromAMemberWithoutAMajority(t *testing.T) {
	b := newBench(t)
	b.start(1)
	b.until(protocol.Orders{Step: 1, Join: "h2"}, "h1 h2(learner)(down)", "")
	stopSecond := b.start(2)
	b.until(protocol.Orders{Step: 2, Join: "h2", Promote: true}, "h1 h2", "")
	const value = "the last write"
	must(pb.NewKVClient(b.steward(protocol.Orders{}).conns["h1"]).Put(t.Context(), &pb.PutRequest{Key: []byte("k"), Value: []byte(value)}))
	stopSecond()

	config := Config{Node: b.node(1), TLS: b.security}
	config.Node.Steward = &protocol.Steward{}
	testenv.Eventually(t, "an ordinary snapshot is refused", func() error {
		if err := config.writeSnapshot(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), "no leader") {
			return errors.Join(err, errors.New("it is not"))
		}
		return nil
	})
	config.Node.Steward.Orders.SnapshotWithoutLeader = true
	var file bytes.Buffer
	testenv.Eventually(t, "the survivor gives one", func() error {
		file.Reset()
		return config.writeSnapshot(t.Context(), &file)
	})
	content := must(io.ReadAll(must(gzip.NewReader(&file))))
	data, sum := content[:len(content)-sha256.Size], content[len(content)-sha256.Size:]
	if want := sha256.Sum256(data); !bytes.Equal(sum, want[:]) || !bytes.Contains(data, []byte(value)) {
		t.Error("the snapshot lacks the last write, or etcd's checksum")
	}
}
