package frontdoor_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/gateway/frontdoor"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCA() *pki.Authority { return must(pki.NewAuthority("site", time.Now()).Authority()) }

// manager beats like a real one, and answers everything else with its address.
type manager struct {
	*http.Server
	address string
	roster  atomic.Pointer[protocol.Roster]
	frozen  atomic.Bool
}

func startManager(t testing.TB, ca *pki.Authority) *manager {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	pair := must(ca.Issue(pki.Profile{Name: "manager", Serves: []string{protocol.ServerName}, Lifetime: time.Hour}, time.Now()))
	certificate := must(tls.X509KeyPair([]byte(pair.Certificate+pki.CertificatePEM(ca.Certificate)), []byte(pair.Key)))
	m := &manager{address: listener.Addr().String()}
	m.Server = &http.Server{Handler: m, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}, ErrorLog: log.New(io.Discard, "", 0)}
	m.names(true, m)
	go func() { _ = m.ServeTLS(listener, "", "") }()
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func (m *manager) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != protocol.ManagersPath {
		fmt.Fprint(w, m.address)
		return
	}
	for ; r.Context().Err() == nil; time.Sleep(protocol.RosterBeat) {
		if !m.frozen.Load() {
			_ = json.NewEncoder(w).Encode(m.roster.Load())
			w.(http.Flusher).Flush()
		}
	}
}

func addresses(managers []*manager) (all []string) {
	for _, m := range managers {
		all = append(all, m.address)
	}
	slices.Sort(all)
	return all
}

func (m *manager) names(ready bool, members ...*manager) {
	m.roster.Store(&protocol.Roster{Ready: ready, Members: addresses(members)})
}

func agree(members ...*manager) {
	for _, m := range members {
		m.names(true, members...)
	}
}

type door struct {
	t       testing.TB
	address string
	log     *testenv.Log
}

func startDoor(t testing.TB, ca *x509.CertPool, servers ...*manager) door {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	said := testenv.NewLog(t)
	running.Go(func() {
		frontdoor.Run(ctx, frontdoor.Config{Listener: listener, Servers: addresses(servers), CA: ca, Log: said.Logger})
	})
	t.Cleanup(func() { stop(); running.Wait() })
	return door{t, listener.Addr().String(), said}
}

func (d door) dial() net.Conn {
	conn := tls.Client(must(net.Dial("tcp", d.address)), &tls.Config{InsecureSkipVerify: true})
	d.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// ask returns who answers on a connection, or "".
func ask(conn net.Conn) string {
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: door\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	who, _ := io.ReadAll(response.Body)
	return string(who)
}

// leadsTo waits until new connections reach just these managers, and returns one connection to each.
func (d door) leadsTo(managers ...*manager) (kept map[string]net.Conn) {
	d.t.Helper()
	testenv.Until(d.t, fmt.Sprint("the door leads to ", addresses(managers)), func() bool {
		kept = map[string]net.Conn{}
		for range 20 {
			conn := d.dial()
			who := ask(conn)
			if kept[who] != nil {
				_ = kept[who].Close()
			}
			kept[who] = conn
		}
		return slices.Equal(slices.Sorted(maps.Keys(kept)), addresses(managers))
	})
	return kept
}

func TestOneServerLeadsToEveryMemberAsTheyComeAndGo(t *testing.T) {
	t.Parallel()
	site := newCA()
	a, b, c := startManager(t, site), startManager(t, site), startManager(t, site)
	agree(a, b)
	d := startDoor(t, nil, a)
	kept := d.leadsTo(a, b)
	_ = a.Close()
	d.leadsTo(b)
	agree(b, c)
	d.leadsTo(b, c)
	agree(c)
	b.names(true, c)
	d.leadsTo(c)
	if ask(kept[b.address]) != b.address {
		t.Error("a healthy manager lost its connection for leaving the roster")
	}
}

func TestAFrozenManagerLosesItsConnectionsAndMayReturn(t *testing.T) {
	t.Parallel()
	site := newCA()
	a, b := startManager(t, site), startManager(t, site)
	agree(a, b)
	d := startDoor(t, site.Pool(), a)
	kept := d.leadsTo(a, b)
	a.frozen.Store(true)
	testenv.Until(d.t, "the connection is cut", func() bool { return ask(kept[a.address]) == "" })
	d.leadsTo(b)
	a.frozen.Store(false)
	d.leadsTo(a, b)
}

func TestManagersThatAreAllSlowKeepEverything(t *testing.T) {
	t.Parallel()
	site := newCA()
	a, b := startManager(t, site), startManager(t, site)
	agree(a, b)
	d := startDoor(t, nil, a)
	kept := d.leadsTo(a, b)
	a.frozen.Store(true)
	b.frozen.Store(true)
	for address := range kept {
		d.log.Await(`msg="manager is silent" address=` + address + "\n")
		// This comes when the door gives up the stream, many ticks later.
		d.log.Await(`trying again" address=` + address + " ")
	}
	d.leadsTo(a, b)
	for address, conn := range kept {
		if ask(conn) != address {
			t.Errorf("the connection to %s was cut, with no better manager to go to", address)
		}
	}
}

func TestTheLastBackendsStayWhileTheStoreIsAway(t *testing.T) {
	t.Parallel()
	site := newCA()
	a, b := startManager(t, site), startManager(t, site)
	agree(a, b)
	d := startDoor(t, nil, a)
	kept := d.leadsTo(a, b)
	a.names(false, a)
	d.leadsTo(b)
	b.names(false)
	d.leadsTo(a, b)
	if ask(kept[a.address]) != a.address {
		t.Error("a member lost its connection while the store was away")
	}
	agree(b)
	testenv.Until(d.t, "the manager that stays cut off loses its connection", func() bool { return ask(kept[a.address]) == "" })
}

func TestAnotherSitesManagerGetsNothing(t *testing.T) {
	t.Parallel()
	site := newCA()
	a, stranger := startManager(t, site), startManager(t, newCA())
	agree(a, stranger)
	for _, d := range []door{startDoor(t, nil, a), startDoor(t, site.Pool(), stranger, a)} {
		d.log.Await(stranger.address + ` cause="it is not a manager of this site`)
		d.leadsTo(a)
	}
}

// BenchmarkDropFrozenManager times from a manager's freezing until its client's connection is closed.
func BenchmarkDropFrozenManager(b *testing.B) {
	site := newCA()
	frozen, other := startManager(b, site), startManager(b, site)
	agree(frozen, other)
	d := startDoor(b, nil, frozen)
	for b.Loop() {
		b.StopTimer()
		frozen.frozen.Store(false)
		conn := d.leadsTo(frozen, other)[frozen.address]
		b.StartTimer()
		frozen.frozen.Store(true)
		_, _ = io.Copy(io.Discard, conn)
	}
}
