package floating

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/gateway/election"
	"github.com/muster/muster/internal/protocol"
)

// perDatagram messages fit into one Ethernet frame.
const perDatagram = 6

// Contest is one election that the host stands in.
type Contest struct {
	// Name ranks the host: of two that would take a free address, the lesser does. It is read only when the host enters.
	Name string
	election.Standing
	// Candidates are the addresses of the others.
	Candidates []netip.Addr
}

// Group is this host in the elections of many addresses of one segment. They share a socket, a clock and their witnesses.
type Group struct {
	// Own is the host's address in the segment.
	Own netip.Prefix
	station
	log     *slog.Logger
	wire    *election.Wire
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	decided chan struct{}

	// changing is held while the link is changed, and covers holdings. It is locked before mu.
	changing sync.Mutex
	holdings map[netip.Addr]*holding

	mu        sync.Mutex
	entries   map[netip.Addr]*entry
	witnesses witnesses
	// touched is set when the network has shown itself since the last step.
	touched bool
	// failed is when an address could last not be added.
	failed time.Time
}

type entry struct {
	Contest
	voter          *election.Voter
	holding, claim bool
}

// StartGroup returns a Group that stands in no election yet.
func StartGroup(own netip.Prefix, key []byte, log *slog.Logger) (*Group, error) {
	at, err := openStation(own.Addr(), protocol.AnnouncerPort, "nodes")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	g := &Group{
		Own: own, log: log, station: at, stop: stop, decided: make(chan struct{}, 1),
		wire: election.NewWire(key, netip.Addr{}, rand.Uint64()), entries: map[netip.Addr]*entry{}, holdings: map[netip.Addr]*holding{},
	}
	roomForTheDead(g.conn)
	g.tasks.Go(g.hearCandidates)
	g.tasks.Go(func() { hearWitnesses(at.segment, g.hearWitness) })
	g.tasks.Go(func() { g.vote(ctx) })
	g.tasks.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-g.decided:
				g.carryOut()
			case <-ctx.Done():
			}
		}
	})
	return g, nil
}

// SetKeys takes protocol.Announce's.
func (g *Group) SetKeys(key, other []byte) { g.wire.SetKeys(key, other) }

// Stand replaces the contests. Once it has returned nil, the host has no address whose contest it has left. hosts are the cluster's others.
func (g *Group) Stand(contests map[netip.Addr]Contest, hosts []netip.Addr) error {
	witnesses := witnessesOn(g.link, g.Own, hosts)
	g.mu.Lock()
	g.witnesses.all = witnesses
	farewells := outbox{}
	for address, e := range g.entries {
		if _, stays := contests[address]; !stays {
			farewells.add(address, e, e.voter.Farewell())
			delete(g.entries, address)
		}
	}
	fresh := slices.DeleteFunc(slices.Collect(maps.Keys(contests)), func(address netip.Addr) bool { return g.entries[address] != nil })
	for address, e := range g.entries {
		e.Contest = contests[address]
	}
	g.send(farewells)
	g.mu.Unlock()

	for _, address := range fresh {
		left, _ := linkWith(address)
		g.mu.Lock()
		g.entries[address] = &entry{Contest: contests[address], voter: election.NewVoter(contests[address].Name, g.Own.Addr(), left != 0)}
		g.mu.Unlock()
	}
	g.changing.Lock()
	defer g.changing.Unlock()
	held, _ := g.decisions(false)
	return g.releaseAllBut(held)
}

// Stop gives up every address, and tells the others so.
func (g *Group) Stop() error {
	err := g.Stand(nil, nil)
	g.stop()
	g.tasks.Wait()
	return err
}

func (g *Group) vote(ctx context.Context) {
	defer g.close()
	everyTick(ctx, g.step)
}

func (g *Group) step(elapsed time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	due, probe := outbox{}, false
	for address, e := range g.entries {
		if g.touched || len(g.witnesses.all) == 0 {
			e.voter.Touch()
		}
		standing := e.Standing
		standing.Fit = standing.Fit && time.Since(g.failed) > unfitFor
		decision := e.voter.Step(elapsed, standing)
		if decision.Send {
			due.add(address, e, e.voter.Message())
		}
		if decision.Hold != e.holding {
			g.log.Info("the election has decided", "address", address, "holding", decision.Hold, "term", e.voter.Message().Term)
		}
		e.holding, e.claim, probe = decision.Hold, e.claim || decision.Claim, probe || decision.Probe
	}
	g.send(due)
	if g.touched = false; probe {
		for _, witness := range g.witnesses.next() {
			g.segment.ask(witness)
		}
	}
	select {
	case g.decided <- struct{}{}:
	default:
	}
}

// outbox has messages by their receiver, and then by the address that they are about.
type outbox map[netip.Addr]map[netip.Addr]election.Message

func (o outbox) add(address netip.Addr, e *entry, m election.Message) {
	for _, other := range append(e.voter.Rivals(), e.Candidates...) {
		if o[other] == nil {
			o[other] = map[netip.Addr]election.Message{}
		}
		o[other][address] = m
	}
}

func (g *Group) send(o outbox) {
	_ = g.conn.SetWriteDeadline(time.Now().Add(election.Tick))
	for other, messages := range o {
		for addresses := range slices.Chunk(slices.Collect(maps.Keys(messages)), perDatagram) {
			some := map[netip.Addr]election.Message{}
			for _, address := range addresses {
				some[address] = messages[address]
			}
			_, _ = g.conn.WriteToUDPAddrPort(g.wire.SealSeveral(some), netip.AddrPortFrom(other, protocol.AnnouncerPort))
		}
	}
}

func (g *Group) hearCandidates() {
	for datagram := make([]byte, 4096); ; {
		n, err := g.conn.Read(datagram)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		messages := g.wire.OpenSeveral(datagram[:n])
		g.mu.Lock()
		for address, m := range messages {
			if g.touched = true; g.entries[address] != nil {
				g.entries[address].voter.Hear(m)
			}
		}
		g.mu.Unlock()
	}
}

func (g *Group) hearWitness(neighbour netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.touched = g.witnesses.answered(neighbour) || g.touched
}

// roomForTheDead enlarges a socket's buffer, since datagrams to a dead host wait in it for seconds.
func roomForTheDead(conn *net.UDPConn) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 4<<20) })
	}
}
