package etcdkv

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, check func(context.Context) error) {
	t.Helper()
	testenv.Eventually(t, "etcd has done it", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
		defer cancel()
		return check(ctx)
	})
}

// start runs a member on a new port, by invitation of another unless that is nil.
func start(t *testing.T, name, dir string, through *Embedded) *Embedded {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	config := Config{Dir: dir, Name: name, Address: listener.Addr().String(), Peers: listener, Log: slog.New(slog.DiscardHandler)}
	if through != nil {
		eventually(t, func(ctx context.Context) error {
			invitation, err := through.Admit(ctx, name, config.Address)
			config.Invitation = &invitation
			return err
		})
	}
	member := must(Start(t.Context(), config))
	t.Cleanup(func() { member.Close() })
	return member
}

// expect waits for the members to be these: a learner in brackets, and one that does not answer with a mark.
func expect(t *testing.T, m *Embedded, want string) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		members, err := m.Members(ctx)
		var got []string
		for _, member := range members {
			word := member.Name
			if !member.Votes {
				word = "(" + word + ")"
			}
			if !member.Healthy {
				word += "!"
			}
			got = append(got, word)
		}
		if strings.Join(got, " ") != want {
			return errors.Join(err, fmt.Errorf("the members are %q, want %q", got, want))
		}
		return nil
	})
}

func put(t *testing.T, m *Embedded, key string) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		if _, err := m.Commit(ctx, kv.Txn{Guard: key, Ops: []kv.Op{{Key: key, Value: []byte("x")}}}); !errors.Is(err, kv.ErrConflict) {
			return err
		}
		return nil
	})
}

// remove returns the group's verdict, and waits out its elections.
func remove(t *testing.T, through *Embedded, name string) (refusal string) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		_, err := through.Remove(ctx, name)
		if refused, ok := errors.AsType[*kv.Refusal](err); ok {
			refusal, err = refused.Reason, nil
		}
		return err
	})
	return refusal
}

// dataWithoutPeers is what a manager left that could not yet have any.
func dataWithoutPeers(t *testing.T) string {
	config := embed.NewConfig()
	config.Dir, config.ListenClientUrls, config.ListenPeerUrls, config.LogLevel = t.TempDir(), nil, nil, "error"
	server := must(embed.StartEtcd(config))
	defer server.Close()
	<-server.Server.ReadyNotify()
	must(v3client.New(server.Server).Put(t.Context(), "/muster/old", "x"))
	return config.Dir
}

func TestAGroupGrowsHealsAndShrinks(t *testing.T) {
	t.Parallel()
	a := start(t, "a", dataWithoutPeers(t), nil)
	must(a.Admit(t.Context(), "never", "127.0.0.1:1"))
	b := start(t, "b", t.TempDir(), a)
	expect(t, b, "()! a (b)")

	// A learner does all that a manager needs, and its loss costs nothing.
	put(t, b, "by-learner")
	held := must(b.Hold(t.Context(), "held", nil))
	must(0, b.link.keepAlive(t.Context(), must(b.read(t.Context(), b.prefix+"held")).Kvs[0].Lease))
	held.Release()
	if refusal := remove(t, b, "a"); !strings.Contains(refusal, "only voting member") {
		t.Errorf("removing the only voter: %q", refusal)
	}
	b.Close()
	put(t, a, "alone")
	expect(t, a, "()! a (b)!")
	remove(t, a, "127.0.0.1:1")
	b = start(t, "b", b.config.Dir, nil) // at another address

	c := start(t, "c", t.TempDir(), b)
	expect(t, c, "a b c")
	a.Close()
	put(t, c, "without-a")
	if refusal := remove(t, c, "b"); !strings.Contains(refusal, "no majority; first bring back or remove a") {
		t.Errorf("removing one of the two that are left: %q", refusal)
	}

	a = start(t, "a", t.TempDir(), c)
	expect(t, a, "a b c")
	if keys := must(a.Keys(t.Context(), "")); strings.Join(keys, " ") != "alone by-learner old without-a" {
		t.Errorf("the replacement has %q", keys)
	}
	d := start(t, "d", t.TempDir(), a)
	expect(t, a, "a b c (d)")
	e := start(t, "e", t.TempDir(), d)
	expect(t, e, "a b c d e")

	for _, leaving := range []*Embedded{e, d, c, b} {
		if refusal := remove(t, leaving, leaving.config.Name); refusal != "" {
			t.Fatal(refusal)
		}
		if err := leaving.Wait(); !errors.Is(err, kv.ErrRemoved) {
			t.Errorf("a removed member ended with %v", err)
		}
		leaving.Close()
	}
	expect(t, a, "a")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	c.config.Invitation, c.config.Peers = nil, nil
	if _, err := Start(ctx, c.config); !errors.Is(err, kv.ErrRemoved) {
		t.Errorf("a removed member started again with %v", err)
	}
}

func TestAWatchEndsWhenItsMemberHasNoLeader(t *testing.T) {
	t.Parallel()
	a := start(t, "a", t.TempDir(), nil)
	b, c := start(t, "b", t.TempDir(), a), start(t, "c", t.TempDir(), a)
	expect(t, a, "a b c")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := a.WatchPrefix(ctx, "", func([]kv.Entry) {
		b.Close()
		c.Close()
	})
	if !errors.Is(err, errLeaderChanged) {
		t.Errorf("the watch ended with %v", err)
	}
}

func TestOnlyMembersPassThePeersHandshake(t *testing.T) {
	t.Parallel()
	a := start(t, "a", t.TempDir(), nil)
	site := must(pki.NewAuthority("muster-store", time.Now()).Authority())
	forged := must(site.Issue(pki.Profile{Name: "muster-store-peer", Client: true, Serves: []string{PeerName}, Lifetime: time.Hour}, time.Now()))
	for name, certificates := range map[string][]tls.Certificate{
		"a member": a.peers.tls.Certificates, "nobody": nil,
		"another CA's": {must(tls.X509KeyPair([]byte(forged.Certificate), []byte(forged.Key)))},
	} {
		config := a.peers.tls.Clone()
		config.Certificates = certificates
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		if _, err := call[pulse](t.Context(), client, peerURL(a.config.Address)+pulsePath); (err == nil) != (name == "a member") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestHistoryIsDroppedAndTheFileShrinks(t *testing.T) {
	t.Parallel()
	m := must(Start(t.Context(), Config{Dir: t.TempDir(), Name: "a", Address: "localhost:2380", History: time.Second, Log: slog.New(slog.DiscardHandler)}))
	defer m.Close()
	var version uint64
	for range 80 {
		version = must(m.Commit(t.Context(), kv.Txn{Guard: "k", Version: version, Ops: []kv.Op{{Key: "k", Value: make([]byte, 1<<20)}}}))
	}
	eventually(t, func(context.Context) error {
		// bbolt counts freed pages only after further writes.
		version = must(m.Commit(t.Context(), kv.Txn{Guard: "k", Version: version, Ops: []kv.Op{{Key: "k", Value: []byte("x")}}}))
		if size := m.etcd.Server.Backend().Size(); size > defragmentAbove {
			return fmt.Errorf("the file has %d MiB", size>>20)
		}
		return nil
	})
}
