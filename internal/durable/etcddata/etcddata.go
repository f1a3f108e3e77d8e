// Package etcddata mends the data directory of an etcd member whose first start was cut off.
package etcddata

import (
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.uber.org/zap"
)

const firstSegment = "0000000000000000-0000000000000000.wal"

// DiscardUnfinished removes the data of a member that was stopped between making its log and writing the founders into it.
// etcd takes any log for a finished start, so it would wait for ever for a leader among no members. The member must not be running.
func DiscardUnfinished(dir string) error {
	member := filepath.Join(dir, "member")
	if !isUnfinished(member) {
		return nil
	}
	// The log goes in one step, since etcd refuses a part of one.
	discarded := filepath.Join(dir, "discarded")
	if err := os.RemoveAll(discarded); err != nil {
		return err
	}
	if err := os.Rename(member, discarded); err != nil {
		return err
	}
	return os.RemoveAll(discarded)
}

// isUnfinished is true only of a member that has promised nothing: raft stores a term before it votes or acknowledges an entry.
// Whatever cannot be read may hold data, and stays.
func isUnfinished(member string) bool {
	log := filepath.Join(member, "wal")
	if segments, _ := filepath.Glob(filepath.Join(log, "*.wal")); len(segments) != 1 || filepath.Base(segments[0]) != firstSegment {
		return false
	}
	if state, err := wal.Verify(zap.NewNop(), log, &walpb.Snapshot{}); err != nil || state.GetTerm() != 0 {
		return false
	}
	// An empty log beside keys is a damaged disk, which a fresh start would hide.
	return hasNoKeys(filepath.Join(member, "snap", "db"))
}

// hasNoKeys also takes a database whose buckets were never committed, on which etcd's own tools panic.
func hasNoKeys(path string) (empty bool) {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return false
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		keys := tx.Bucket(schema.Key.Name())
		empty = keys == nil || keys.Stats().KeyN == 0
		return nil
	})
	return empty && err == nil
}
