//go:build linux

package soak

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"net/rpc"
	"os"
	"strings"
	"time"

	"github.com/muster/muster/internal/machine/netboot"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/consulkv"
	"github.com/muster/muster/internal/manager/kv/etcdkv"
	"github.com/muster/muster/internal/manager/membership/joining"
	"github.com/muster/muster/soak/wallclock"
)

// A manager is this test program, started again with its settings in managerVariable. It has a socket for its calls
// to the test's Tap, and one for the test's calls to its Reader.
const (
	managerVariable = "MUSTER_SOAK_MANAGER"
	tapFile         = 3
	readerFile      = 4
)

type managerSettings struct {
	Name, Address, Dir string
	// Servers are the store's, and none if it is embedded.
	Scheme, Prefix string
	Servers        []string
	Join, Token    string
	// Boot is where it answers boots, if it does, with Program as the installer's.
	Boot    netip.AddrPort
	Program string
}

// Fate is what becomes of a commit. With Late set it is reported lost, and arrives after that long.
type Fate struct {
	LoseRequest, LoseReply bool
	Late                   time.Duration
}

func runManager(encoded string) error {
	var settings managerSettings
	if err := json.Unmarshal([]byte(encoded), &settings); err != nil {
		return err
	}
	reader := &Reader{opened: make(chan struct{})}
	go func() {
		serve(reader, os.NewFile(readerFile, "reader"))
		os.Exit(1) // the test is gone
	}()
	config := manager.Config{Name: settings.Name, Advertise: settings.Address, Heartbeat: heartbeat, Log: slog.Default()}
	if settings.Boot.IsValid() {
		config.Boot = manager.BootOptions{Listen: settings.Boot, DHCP: netboot.DHCPOff, Program: settings.Program, Timeout: bootTimeout}
	}
	var err error
	if config.Dir, err = manager.OpenDataDir(settings.Dir); err != nil {
		return err
	}
	if config.Listener, err = net.Listen("tcp", settings.Address); err != nil {
		return err
	}
	ctx := context.Background()
	if reader.backend, err = settings.open(ctx, &config); err != nil {
		return err
	}
	if err := kv.Await(ctx, reader.backend, config.Log); err != nil {
		return err
	}
	close(reader.opened)
	config.Backend = tapped{reader.backend, rpc.NewClient(os.NewFile(tapFile, "tap"))}
	if group, embedded := reader.backend.(kv.Group); embedded {
		config.Backend = struct {
			kv.Backend
			kv.Group
		}{config.Backend, group}
	}
	return manager.Run(ctx, config)
}

func (s managerSettings) open(ctx context.Context, config *manager.Config) (kv.Backend, error) {
	request, embedded := joining.Request{Token: s.Token, Name: s.Name}, len(s.Servers) == 0
	if embedded {
		request.Address = s.Address
	}
	var welcome joining.Welcome
	if s.Join != "" && (!config.Dir.HasKey() || embedded && !etcdkv.HasData(config.Dir.Etcd())) {
		var err error
		if welcome, err = joining.Ask(ctx, []string{s.Join}, request, config.Log); err != nil {
			return nil, err
		}
		if err := config.Dir.KeepKey(welcome.EncryptionKey); err != nil {
			return nil, err
		}
	}
	remote := kv.Remote{Scheme: s.Scheme, Servers: s.Servers, Prefix: s.Prefix}
	switch s.Scheme {
	case kv.Consul:
		return consulkv.Dial(remote)
	case kv.Etcd:
		return etcdkv.Dial(remote)
	}
	port := joining.Share(config.Listener, etcdkv.PeerName)
	config.Listener = port.API
	return etcdkv.Start(ctx, etcdkv.Config{
		Dir: config.Dir.Etcd(), Name: s.Name, Address: s.Address, Peers: port.Peers, Invitation: welcome.Invitation, Log: config.Log,
	})
}

func serve[T any](service *T, socket *os.File) {
	server := rpc.NewServer()
	if err := server.Register(service); err != nil {
		panic(err)
	}
	server.ServeConn(socket)
}

// tapped shows each commit to the test, before it is sent and once it is confirmed.
type tapped struct {
	kv.Backend
	test *rpc.Client
}

var errLost = errors.New("the connection to the store broke")

func (t tapped) List(ctx context.Context, prefix string) ([]kv.Entry, error) {
	entries, err := t.Backend.List(ctx, prefix)
	if err == nil && prefix == "state/" {
		err = t.test.Call("Tap.Loaded", true, nil)
	}
	return entries, err
}

func (t tapped) Commit(ctx context.Context, txn kv.Txn) (uint64, error) {
	var entry []byte
	for _, op := range txn.Ops {
		if strings.HasPrefix(op.Key, "log/") {
			entry = op.Value
		}
	}
	if entry == nil {
		return t.Backend.Commit(ctx, txn)
	}
	send := func(ctx context.Context) (uint64, error) {
		version, err := t.Backend.Commit(ctx, txn)
		if err == nil {
			err = t.test.Call("Tap.Confirm", entry, nil)
		}
		return version, err
	}
	var fate Fate
	switch err := t.test.Call("Tap.Offer", entry, &fate); {
	case err != nil:
		return 0, err
	case fate.LoseRequest:
	case fate.LoseReply:
		_, _ = send(ctx)
	case fate.Late > 0:
		time.AfterFunc(fate.Late, func() { _, _ = send(context.WithoutCancel(ctx)) })
	default:
		return send(ctx)
	}
	return 0, errLost
}

// Reader lets the test read the store past the manager, which is the only way into an embedded one.
type Reader struct {
	backend kv.Backend
	opened  chan struct{}
}

func (r *Reader) List(prefix string, entries *[]kv.Entry) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	select {
	case <-r.opened:
		*entries, err = r.backend.List(ctx, prefix)
		return err
	default:
		return errors.New("the store is not open yet")
	}
}

// SetClock puts the manager's wall clock ahead of the true time, or behind it.
func (r *Reader) SetClock(ahead time.Duration, _ *bool) error { return wallclock.Set(ahead) }
