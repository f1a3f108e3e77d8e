package gateway

import (
	"errors"
	"fmt"

	"github.com/muster/muster/internal/gateway/election"
	"github.com/muster/muster/internal/gateway/floating"
	"github.com/muster/muster/internal/protocol"
)

// stand keeps the host in the election of the floating address, if there is one.
func (g *gateway) stand(standing election.Standing) (err error) {
	c, address := g.config, g.config.Front.Address
	identity := floating.Identity{Name: c.Self.Name, Address: address, Own: c.Self.AddressLike(address)}
	if g.candidate != nil && (g.candidate.Identity != identity || g.candidate.Misplaced()) {
		err = g.standDown()
	}
	if err != nil || !address.IsValid() || c.Front.Routed {
		return err
	}
	situation := floating.Situation{
		Standing:   standing,
		Key:        c.Front.Key,
		OtherKey:   c.Front.OtherKey,
		Hosts:      c.addresses(address, func(p protocol.Peer) bool { return p.Name != c.Self.Name }),
		Candidates: c.addresses(address, func(p protocol.Peer) bool { return p.Name != c.Self.Name && c.Front.IsCandidate(p.Name) }),
	}
	if g.candidate == nil {
		g.candidate, err = floating.Start(identity, situation, g.log)
		return err
	}
	g.candidate.Update(situation)
	return nil
}

func (g *gateway) standDown() error {
	if g.candidate == nil {
		return nil
	}
	defer func() { g.candidate = nil }()
	return g.candidate.Stop()
}

// checkAddress returns nil if the API answers at the floating address, and would without the yielding candidates.
func (g *gateway) checkAddress(serving bool) error {
	if g.candidate == nil {
		return nil
	}
	holder, err := g.candidate.Holder()
	switch {
	case err != nil:
		return err
	case !serving:
		return errors.New("no API server is ready")
	case holder.Yielding && !g.config.yielding():
		return fmt.Errorf("%s has yet to hand over %s", holder.Name, g.config.Front.Address)
	}
	return nil
}
