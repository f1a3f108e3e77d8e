package kv_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/kvtest"
	"github.com/muster/muster/internal/testenv"
)

func TestParseRemote(t *testing.T) {
	for text, want := range map[string]string{
		"etcd://a,b:1,[::1],[::2]:3/x/y/": "etcd://a:2379,b:1,[::1]:2379,[::2]:3/x/y",
		"consul://c":                      "consul://c:8500/muster",
	} {
		if got, err := kv.ParseRemote(text, kv.Access{}); err != nil || got.String() != want {
			t.Errorf("%s: got %s and %v, want %s", text, got, err, want)
		}
	}
	for text, complaint := range map[string]string{
		"zookeeper://a/x": "no kind of store", "a:2379": "no kind of store", "etcd:///x": "is not HOST", "etcd://a:0,b": `"a:0"`,
		"etcd://a/x/../y": "prefix", "etcd://root:hunter2@a/x": "--store-credentials-file", "consul://a/x?token=hunter2": "--store-credentials-file",
	} {
		if _, err := kv.ParseRemote(text, kv.Access{}); err == nil || !strings.Contains(err.Error(), complaint) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q and no password", text, err, complaint)
		}
	}
}

func TestPrefixesKeepSitesApart(t *testing.T) {
	t.Parallel()
	for _, program := range []string{kvtest.OldEtcd, kvtest.Consul} {
		store := kvtest.New(t, program, kvtest.Loopback(1)).Start()
		short, long := await(t, dial(t, store.Remote("site"))), dial(t, store.Remote("site2"))
		must(long.Commit(t.Context(), kv.Txn{Guard: "head", Ops: []kv.Op{{Key: "head", Value: []byte("x")}}}))
		seen := must(short.Keys(t.Context(), ""))
		must(0, short.DeletePrefix(t.Context(), ""))
		if left := must(long.Keys(t.Context(), "")); len(seen) != 0 || len(left) != 1 {
			t.Errorf("%s: one site saw %q of the other, and left it %q", store.Scheme, seen, left)
		}
	}
}

func TestAWatchEndsWhenItsMemberHasNoLeader(t *testing.T) {
	t.Parallel()
	sideBySide(t, programs, func(t *testing.T, program string) {
		store := kvtest.New(t, program, kvtest.Loopback(3)).Start()
		remote := store.Remote("site")
		all := await(t, dial(t, remote))
		remote.Servers = remote.Servers[2:]
		lonely := await(t, dial(t, remote))
		watch := watchPrefix(t, lonely, "")
		watch.mustSee()

		store.Servers[0].Kill()
		store.Servers[1].Kill()
		began := time.Now()
		if err := receive(t, "the watch to end", watch.ended); time.Since(began) > patience-10*time.Second {
			t.Fatalf("the watch hung in silence: %v", err)
		}
		hurried, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := lonely.Get(hurried, "a"); err == nil {
			t.Error("a member without a leader answered a read")
		}

		// The first server is back but frozen, so a client that knows them all has to move on from it.
		store.Servers[0].Start()
		store.Servers[1].Start()
		await(t, all)
		await(t, lonely)
		all = dial(t, store.Remote("site"))
		await(t, all)
		store.Servers[0].Freeze()
		testenv.Eventually(t, "the store serves", func() error {
			attempt, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			if _, err := all.Commit(attempt, kv.Txn{Guard: "a", Ops: []kv.Op{{Key: "a", Value: []byte("after")}}}); !errors.Is(err, kv.ErrConflict) {
				return err
			}
			return nil
		})
		testenv.Eventually(t, "the store serves", func() error { return watchPrefix(t, await(t, lonely), "").sees("after") })
	})
}
