//go:build linux

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/muster/muster/internal/protocol"
)

// serviceLane makes and deletes Services that want addresses of their own, more than the Pool has. It needs no manager.
func serviceLane(random *rand.Rand) step {
	tenant, name, kind := pick(random, tenants...), pick(random, "a", "b"), pick(random, "service applied", "service deleted")
	wish := protocol.Wish{UID: name, Service: "default/" + name, Families: []protocol.FamilyWish{{}}}
	if random.IntN(3) == 0 {
		wish.Families[0].Named = netip.AddrFrom4([4]byte{192, 168, 0, byte(201 + random.IntN(6))})
	}
	return step{between(random, 0, time.Second), kind, fmt.Sprint(tenant, " ", wish), func(_ context.Context, s *site, began func()) {
		if kind == "service applied" && s.ownService(tenant, wish) || kind == "service deleted" && slices.ContainsFunc(s.machines, func(m *machine) bool {
			return m.Running() == tenant+"/"+clusterName && m.DeleteService(name)
		}) {
			began()
		}
	}}
}

func (s *site) ownService(tenant string, wish protocol.Wish) bool {
	return slices.ContainsFunc(s.machines, func(m *machine) bool { return m.Running() == tenant+"/"+clusterName && m.SetService(wish) })
}
