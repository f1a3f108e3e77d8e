package floating

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// carryOut makes the link follow the election. It acts only upon a fresh decision, so the address lapses if the election hangs.
func (c *Candidate) carryOut(ctx context.Context) {
	var h holding
	var failed time.Time
	for mayHave := true; ; {
		select {
		case <-c.decided:
		case <-ctx.Done():
			return
		}
		c.mu.Lock()
		holds, claim := c.holding, c.claim
		c.claim = false
		c.mu.Unlock()
		if claim {
			h.claimed = time.Now()
		}

		lost := c.removed.Swap(false) && holds && !claim
		if lost {
			c.log.Warn("the floating address was taken off its link, as by a restart of the host's network service, and is put back", "address", c.Address)
		}

		var err error
		switch {
		case holds && (claim || lost || h.isDue()):
			err, mayHave = c.keep(c.Address, &h), true
		case !holds && mayHave:
			mayHave = Release(c.Address) != nil
		}
		if err != nil {
			failed = time.Now()
		}
		if err != nil || time.Since(failed) > unfitFor {
			c.mu.Lock()
			c.failure = err
			c.mu.Unlock()
		}
	}
}

// watchAddress only notes a removal. The next decision puts the address back, so a host that has lost the election never does.
func (c *Candidate) watchAddress(ctx context.Context, events *nl.NetlinkSocket) {
	defer events.Close()
	defer context.AfterFunc(ctx, events.Close)()
	for {
		messages, _, err := events.Receive()
		if err != nil && !errors.Is(err, unix.ENOBUFS) {
			return
		}
		for _, message := range messages {
			if message.Header.Type != unix.RTM_DELADDR {
				continue
			}
			attributes, _ := nl.ParseRouteAttrAsMap(message.Data[unix.SizeofIfAddrmsg:])
			if net.IP(attributes[unix.IFA_ADDRESS].Value).Equal(c.Address.AsSlice()) {
				c.removed.Store(true)
			}
		}
	}
}
