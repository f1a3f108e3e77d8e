package etcdkv

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/manager/kv"
)

// ErrRunning means that a member has the directory open.
var ErrRunning = errors.New("a manager is running on it")

func logDir(dir string) string       { return filepath.Join(dir, "member", "wal") }
func databasePath(dir string) string { return filepath.Join(dir, "member", "snap", "db") }

// Check reads the files of a member that is not running, and returns a kv.ErrDamaged unless they are whole and fit together.
// etcd itself would panic on some of what it finds, and wait for ever on the rest. A directory that was never used passes.
func Check(dir string) error {
	if info, err := os.Stat(databasePath(dir)); !HasData(dir) && (errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0) {
		return nil
	}
	var last uint64
	var log errgroup.Group
	log.Go(func() (err error) {
		last, _, err = readLog(dir)
		return err
	})
	applied, unreadable := readDatabase(dir, func(mvcc.Revision, *mvccpb.KeyValue, bool) {})
	err := log.Wait()
	if unreadable != nil || applied == 0 && !HasData(dir) {
		return unreadable
	}
	if err == nil && last < applied {
		// An entry is on disk in the log before the database has it, so no crash does this.
		return kv.Damagef("its log in %s is cut short: it ends at entry %d, and the database has had %d", logDir(dir), last, applied)
	}
	return err
}

// guard runs what reads a file, and turns every way in which that can fail into an error that names the file.
func guard(what string, read func() error) (err error) {
	// The database is mapped into memory, so a page that is not there is a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		switch {
		case errors.Is(err, bolterrors.ErrTimeout):
			err = ErrRunning
		case err != nil && !errors.Is(err, fs.ErrPermission):
			err = kv.Damagef("%s cannot be read: %w", what, err)
		}
	}()
	return read()
}

// readDatabase visits every version of every key, oldest first, and returns the last entry of the log that went into them.
func readDatabase(dir string, visit func(at mvcc.Revision, pair *mvccpb.KeyValue, deleted bool)) (applied uint64, err error) {
	path := databasePath(dir)
	err = guard("its database "+path, func() error {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if info.Size() == 0 {
			return errors.New("it is empty")
		}
		db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
		if err != nil {
			return err
		}
		defer db.Close()
		return db.View(func(tx *bbolt.Tx) error {
			if info.Size() < tx.Size() {
				return fmt.Errorf("it is cut short, with %d of its %d bytes", info.Size(), tx.Size())
			}
			if meta := tx.Bucket(schema.Meta.Name()); meta != nil && meta.Get(schema.MetaConsistentIndexKeyName) != nil {
				applied = binary.BigEndian.Uint64(meta.Get(schema.MetaConsistentIndexKeyName))
			}
			if err := visitKeys(tx, visit); err != nil {
				return err
			}
			// This runs on a goroutine of its own, where a fault would be fatal, and so only once every page has been reached.
			for fault := range tx.Check() {
				err = cmp.Or(err, fault)
			}
			return err
		})
	})
	return applied, err
}

func visitKeys(tx *bbolt.Tx, visit func(mvcc.Revision, *mvccpb.KeyValue, bool)) error {
	return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
		holdsKeys := bytes.Equal(name, schema.Key.Name())
		return bucket.ForEach(func(key, value []byte) error {
			if !holdsKeys {
				return nil
			}
			at, deleted, pair := mvcc.BytesToRev(key), mvcc.IsTombstone(key), &mvccpb.KeyValue{}
			if err := proto.Unmarshal(value, pair); err != nil {
				return err
			}
			if !deleted && pair.ModRevision != at.Main {
				return fmt.Errorf("revision %d is filed under %d", pair.ModRevision, at.Main)
			}
			visit(at, pair, deleted)
			return nil
		})
	})
}

// readLog returns the number of the log's last entry, and the entries since its last snapshot.
func readLog(dir string) (last uint64, entries []*raftpb.Entry, err error) {
	err = guard("its log in "+logDir(dir), func() error {
		snapshots, err := wal.ValidSnapshotEntries(zap.NewNop(), logDir(dir))
		if err != nil {
			return err
		}
		if len(snapshots) == 0 {
			return errors.New("its beginning is missing")
		}
		from := snapshots[len(snapshots)-1]
		log, err := wal.OpenForRead(zap.NewNop(), logDir(dir), from)
		if err != nil {
			return err
		}
		defer log.Close()
		_, _, entries, err = log.ReadAll()
		last = from.GetIndex() + uint64(len(entries))
		return err
	})
	return last, entries, err
}
