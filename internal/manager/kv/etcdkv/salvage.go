package etcdkv

import (
	"maps"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/manager/kv"
)

// Salvage returns, in key order, all keys as one member last knew them. It needs no majority and changes nothing on disk.
// The member must not be running.
//
// The database trails the log, so the rest of the log is applied to it, committed or not: this member's copy of an entry
// may be what made its majority, with the word of that never arriving. A log that cannot be read is done without.
func Salvage(dir string) ([]kv.Entry, error) {
	k := keyspace{pairs: map[string]*mvccpb.KeyValue{}}
	applied, err := readDatabase(dir, func(at mvcc.Revision, pair *mvccpb.KeyValue, deleted bool) {
		if k.revision, k.pairs[string(pair.Key)] = at.Main, pair; deleted {
			delete(k.pairs, string(pair.Key))
		}
	})
	if err != nil {
		return nil, err
	}
	_, logged, _ := readLog(dir)
	for _, entry := range logged {
		if entry.GetIndex() != applied+1 {
			continue
		}
		applied++
		if request := new(etcdserverpb.InternalRaftRequest); entry.GetType() == raftpb.EntryNormal && proto.Unmarshal(entry.GetData(), request) == nil {
			k.apply(request)
		}
	}
	var entries []kv.Entry
	for _, key := range slices.Sorted(maps.Keys(k.pairs)) {
		if name, ours := strings.CutPrefix(key, embeddedPrefix); ours {
			entries = append(entries, kv.Entry{Key: name, Value: k.pairs[key].Value, Version: uint64(k.pairs[key].ModRevision)})
		}
	}
	return entries, nil
}

// keyspace is as much of etcd's state machine as a Member's requests use.
type keyspace struct {
	pairs    map[string]*mvccpb.KeyValue
	revision int64
	changed  bool
}

func (k *keyspace) apply(request *etcdserverpb.InternalRaftRequest) {
	k.changed = false
	k.put(request.GetPut())
	k.delete(request.GetDeleteRange())
	if revoked := request.GetLeaseRevoke(); revoked != nil {
		k.deleteIf(func(pair *mvccpb.KeyValue) bool { return pair.Lease == revoked.ID })
	}
	if txn := request.GetTxn(); !slices.ContainsFunc(txn.GetCompare(), k.fails) {
		for _, op := range txn.GetSuccess() {
			k.put(op.GetRequestPut())
			k.delete(op.GetRequestDeleteRange())
		}
	}
	if k.changed {
		k.revision++
	}
}

// fails knows the two conditions that are used: that a key is unchanged since a revision, and that it does not exist.
func (k *keyspace) fails(condition *etcdserverpb.Compare) bool {
	return k.pairs[string(condition.Key)].GetModRevision() != condition.GetModRevision()
}

func (k *keyspace) put(request *etcdserverpb.PutRequest) {
	if request != nil {
		k.pairs[string(request.Key)] = &mvccpb.KeyValue{Key: request.Key, Value: request.Value, Lease: request.Lease, ModRevision: k.revision + 1}
		k.changed = true
	}
}

func (k *keyspace) delete(request *etcdserverpb.DeleteRangeRequest) {
	switch from, end := string(request.GetKey()), string(request.GetRangeEnd()); {
	case end != "":
		k.deleteIf(func(pair *mvccpb.KeyValue) bool { return string(pair.Key) >= from && string(pair.Key) < end })
	case k.pairs[from] != nil:
		delete(k.pairs, from)
		k.changed = true
	}
}

func (k *keyspace) deleteIf(match func(*mvccpb.KeyValue) bool) {
	before := len(k.pairs)
	maps.DeleteFunc(k.pairs, func(_ string, pair *mvccpb.KeyValue) bool { return match(pair) })
	k.changed = k.changed || len(k.pairs) < before
}
