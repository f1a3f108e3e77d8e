package gateway

import (
	"testing"

	"github.com/muster/muster/internal/gateway/election"
)

func TestOnlyTheHolderPutsBackAnAddressThatWasRemoved(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site) {
		s.withWeb()
		hosts := []*host{s.gateway("g1"), s.gateway("g2")}
		s.apply()
		holder, other := s.holder(), hosts[0]
		if other == holder {
			other = hosts[1]
		}
		const remove = "ip addr del %s/%d dev eth0"
		address := s.front.Address
		other.Sh("ip addr add %[1]s/%[2]d dev eth0 $([ %[2]d = 32 ] || echo nodad); ip addr del %[1]s/%[2]d dev eth0", address, address.BitLen())
		holder.Sh(remove, address, address.BitLen())
		other.votesFor(election.Silence + 2*election.Beat)
		if other.hasAddress() || s.holder() != holder {
			t.Errorf("%s held the address, and %s has taken it", holder.name, other.name)
		}
		s.outside.reaches("tcp", s.at(80), "w1:8080")
	})
}
