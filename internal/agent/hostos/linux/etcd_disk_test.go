//go:build linux

package linux

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/muster/muster/internal/protocol"
)

func TestADiskAtTheEdgeIsNotReportedAnewEachTime(t *testing.T) {
	const file = 1024
	var last *protocol.EtcdDisk
	for _, step := range []struct {
		free int64
		want string
	}{{1290, "room"}, {1270, "low"}, {1290, "low"}, {130, "low"}, {64, "full"}, {130, "full"}, {200, "low"}, {1400, "room"}} {
		last = judgeDisk("/etcd", step.free<<20, file<<20, last)
		got := "room"
		if last != nil {
			got = map[bool]string{false: "low", true: "full"}[last.Full]
		}
		if got != step.want {
			t.Errorf("with %d MiB free the disk is judged %s, not %s", step.free, got, step.want)
		}
	}
}

func TestOnlyALogThatIsPlainlyGoneCountsAsLost(t *testing.T) {
	for file, has := range map[string]bool{
		"other": false, "member/snap/db": false, "member/wal/0.tmp": false, "member/wal/0000000000000003-00000000000000ff.wal": true,
		// That cannot be read as a directory.
		"member/wal": true,
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, file)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		if new(Host).HasEtcdLog(dir) != has {
			t.Errorf("a directory with only %s has a log: %t", file, !has)
		}
	}
}
