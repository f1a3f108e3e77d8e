package floating

import (
	"net/netip"
	"time"
)

// decisions returns the addresses that the host has won, and those that it must claim anew. take clears the claims.
func (g *Group) decisions(take bool) (held, claimed map[netip.Addr]bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	held, claimed = map[netip.Addr]bool{}, map[netip.Addr]bool{}
	for address, e := range g.entries {
		held[address], claimed[address] = e.holding, e.claim
		e.claim = e.claim && !take
	}
	return held, claimed
}

// carryOut makes the link follow the elections. It acts only upon fresh decisions, so the addresses lapse if those stop coming.
func (g *Group) carryOut() {
	g.changing.Lock()
	defer g.changing.Unlock()
	held, claimed := g.decisions(true)
	var failure error
	for address, holds := range held {
		if holds && g.holdings[address] == nil {
			g.holdings[address] = &holding{}
		}
		h := g.holdings[address]
		if !holds || !claimed[address] && !h.isDue() {
			continue
		}
		if claimed[address] {
			h.claimed = time.Now()
		}
		if err := g.keep(address, h); err != nil {
			failure = err
		}
	}
	if failure != nil {
		g.log.Warn("the host leaves its addresses to others for a while", "cause", failure)
		g.mu.Lock()
		g.failed = time.Now()
		g.mu.Unlock()
	}
	// Stand reports what cannot be released.
	_ = g.releaseAllBut(held)
}

func (g *Group) releaseAllBut(held map[netip.Addr]bool) (err error) {
	for address := range g.holdings {
		if held[address] {
			continue
		}
		if failed := Release(address); failed != nil {
			err = failed
		} else {
			delete(g.holdings, address)
		}
	}
	return err
}
