package floating

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/gateway/election"
	"github.com/muster/muster/internal/protocol"
)

// Identity is what stays the same for as long as a Candidate runs.
type Identity struct {
	Name    string
	Address netip.Addr
	// Own is the host's address in the segment of Address.
	Own netip.Prefix
}

// Situation is what may change.
type Situation struct {
	election.Standing
	// Candidates and Hosts are the addresses of the cluster's others, in the floating address's family.
	Candidates, Hosts []netip.Addr
	// Key and OtherKey are protocol.Front's.
	Key, OtherKey []byte
}

// Candidate is this host in the election.
type Candidate struct {
	Identity
	station
	log   *slog.Logger
	wire  *election.Wire
	stop  context.CancelFunc
	tasks sync.WaitGroup

	situation atomic.Pointer[Situation]
	// decided wakes the goroutine that changes the link, which the kernel may keep waiting for longer than a beat may be late.
	decided chan struct{}
	// removed is set when the address has left the link.
	removed atomic.Bool

	mu             sync.Mutex
	voter          *election.Voter
	witnesses      witnesses
	holding, claim bool
	failure        error
}

// Start joins the election.
func Start(identity Identity, situation Situation, log *slog.Logger) (*Candidate, error) {
	at, err := openStation(identity.Own.Addr(), protocol.ElectionPort, "gateways")
	if err != nil {
		return nil, err
	}
	left, _ := linkWith(identity.Address)
	ctx, stop := context.WithCancel(context.Background())
	c := &Candidate{
		Identity: identity, log: log, station: at, stop: stop, decided: make(chan struct{}, 1),
		wire: election.NewWire(situation.Key, identity.Address, rand.Uint64()), voter: election.NewVoter(identity.Name, identity.Own.Addr(), left != 0),
	}
	c.Update(situation)
	c.tasks.Go(c.hearCandidates)
	c.tasks.Go(func() { hearWitnesses(at.segment, c.hearWitness) })
	if events, err := nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR); err == nil {
		c.tasks.Go(func() { c.watchAddress(ctx, events) })
	}
	c.tasks.Go(func() { c.vote(ctx) })
	c.tasks.Go(func() { c.carryOut(ctx) })
	return c, nil
}

// Update takes effect at the next step. It also looks for the host's routers again.
func (c *Candidate) Update(situation Situation) {
	c.situation.Store(&situation)
	c.wire.SetKeys(situation.Key, situation.OtherKey)
	all := witnessesOn(c.link, c.Own, situation.Hosts)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.witnesses.all = all
}

// Stop gives up the address, and tells the others so.
func (c *Candidate) Stop() error {
	c.stop()
	c.tasks.Wait()
	return Release(c.Address)
}

// Holder returns who holds the address, or why nobody does.
func (c *Candidate) Holder() (election.Message, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	holder, held := c.voter.Holder()
	switch {
	case c.failure != nil:
		return holder, c.failure
	case !held:
		return holder, fmt.Errorf("nobody holds %s. This host takes it only while it reaches its router or another of the cluster's hosts", c.Address)
	}
	return holder, nil
}

func (c *Candidate) vote(ctx context.Context) {
	defer c.close()
	everyTick(ctx, c.step)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.send(c.voter.Farewell())
}

func (c *Candidate) step(elapsed time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	standing := c.situation.Load().Standing
	standing.Fit = standing.Fit && c.failure == nil
	if len(c.witnesses.all) == 0 {
		// A lone host without a router has nobody to be cut off from.
		c.voter.Touch()
	}
	decision := c.voter.Step(elapsed, standing)
	if decision.Send {
		c.send(c.voter.Message())
	}
	if decision.Probe {
		for _, witness := range c.witnesses.next() {
			c.segment.ask(witness)
		}
	}
	if decision.Hold != c.holding {
		c.log.Info("the election has decided", "address", c.Address, "holding", decision.Hold, "term", c.voter.Message().Term)
	}
	c.holding, c.claim = decision.Hold, c.claim || decision.Claim
	select {
	case c.decided <- struct{}{}:
	default:
	}
}

func (c *Candidate) send(m election.Message) {
	datagram := c.wire.Seal(m)
	others := append(c.voter.Rivals(), c.situation.Load().Candidates...)
	slices.SortFunc(others, netip.Addr.Compare)
	for _, other := range slices.Compact(others) {
		_ = c.conn.SetWriteDeadline(time.Now().Add(election.Tick))
		_, _ = c.conn.WriteToUDPAddrPort(datagram, netip.AddrPortFrom(other, protocol.ElectionPort))
	}
}

func (c *Candidate) hearCandidates() {
	for datagram := make([]byte, 1500); ; {
		n, err := c.conn.Read(datagram)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if m, ok := c.wire.Open(datagram[:n]); ok {
			c.mu.Lock()
			c.voter.Hear(m)
			c.mu.Unlock()
		}
	}
}

func (c *Candidate) hearWitness(neighbour netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.witnesses.answered(neighbour) {
		c.voter.Touch()
	}
}
