package floating

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/gateway/election"
)

const (
	renewEvery = 500 * time.Millisecond
	// A claim is announced at every renewal until the address has lapsed on a hung predecessor, which answers for it till then.
	claimFor = (lifetimeSeconds + 2) * time.Second
	// remindEvery is for a neighbour that missed all of those.
	remindEvery = 10 * time.Second
	// unfitFor is how long a host that could not add the address leaves it to others.
	unfitFor = 5 * time.Second
)

// station is a host's place in a segment, from which a Candidate or a Group takes part in elections.
type station struct {
	own     netip.Addr
	conn    *net.UDPConn
	segment segment
	link    int
}

// openStation listens at a port of the host's own address. others says for whom.
func openStation(own netip.Addr, port uint16, others string) (station, error) {
	segment, link, err := openSegment(own)
	if err != nil {
		return station{}, err
	}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(own, port)))
	if err != nil {
		return station{}, errors.Join(fmt.Errorf("listening for the other %s: %w", others, err), segment.Close())
	}
	return station{own: own, conn: conn, segment: segment, link: link.Index}, nil
}

func (s *station) close() {
	_ = s.conn.Close()
	_ = s.segment.Close()
}

// Misplaced reports whether the host's own address has moved to another link, so that it must join the elections anew.
func (s *station) Misplaced() bool {
	link, _ := linkWith(s.own)
	return link != 0 && link != s.link
}

// holding is an address that may be on the link.
type holding struct{ renewed, claimed, announced time.Time }

func (h *holding) isDue() bool { return time.Since(h.renewed) >= renewEvery }

// keep renews an address, and tells the neighbours if it was claimed of late or they are due a reminder.
func (s *station) keep(address netip.Addr, h *holding) error {
	h.renewed = time.Now()
	err := renew(address, s.link)
	if err == nil && (time.Since(h.claimed) < claimFor || time.Since(h.announced) > remindEvery) {
		s.segment.announce(address)
		h.announced = time.Now()
	}
	return err
}

// everyTick calls step with the time that has really passed, until ctx ends.
func everyTick(ctx context.Context, step func(elapsed time.Duration)) {
	last := time.Now()
	_ = wait.PollUntilContextCancel(ctx, election.Tick, false, func(context.Context) (bool, error) {
		now := time.Now()
		step(now.Sub(last))
		last = now
		return false, nil
	})
}
