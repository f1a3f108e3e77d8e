package addressing

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

func (r *request) readPins(p purpose, cidrs []string) []netip.Prefix {
	var pins []netip.Prefix
	for _, cidr := range cidrs {
		pin, err := netip.ParsePrefix(cidr)
		switch {
		case err != nil || pin.Addr().Is4In6():
			r.refuse("%q in %s is not a CIDR. Write one such as %s", cidr, p.field, p.defaults[0])
		case ipam.FamilyOf(pin.Addr()).Pick(pins).IsValid():
			r.refuse("%s has two %s ranges. Keep one", p.field, ipam.FamilyOf(pin.Addr()))
		default:
			pins = append(pins, pin.Masked())
		}
	}
	return pins
}

// checkPin holds a pinned range to the same rules as a cut, whether or not the site has Pools.
func (r *request) checkPin(p purpose, pin netip.Prefix) {
	clash := func(format string, args ...any) {
		r.refuse("the pinned %s %s %s. Pin another in %s, or leave that out", p.noun, pin, fmt.Sprintf(format, args...), p.field)
	}
	within := netipx.RangeOfPrefix(pin)
	if held := record.HeldRanges(r.view, within); len(held) > 0 {
		clash("overlaps %s", Holders(r.view, held, r.cluster.Namespace))
	}
	var hosts []string
	for address, host := range record.HostsWithin(r.view, within) {
		hosts = append(hosts, fmt.Sprintf("%s (%s)", host, address))
	}
	if len(hosts) > 0 {
		clash("contains the address of host %s", text.List(hosts))
	}
	inside := func(pool ipam.Pool) bool { return pool.Use == p.use && pool.Offered.ContainsPrefix(pin) }
	if names := record.LimitsOf(r.view, r.cluster.Namespace).Pools; len(names) > 0 && !slices.ContainsFunc(r.permittedPools(), inside) {
		clash("is in none of the Pools that Tenant %q may use (%s)", r.cluster.Namespace, text.List(names))
	}
	pools := Pools(r.view)
	for _, pool := range pools {
		if (pool.Use == api.UseEndpoints) != (p.use == api.UseEndpoints) && pool.Offered.OverlapsPrefix(pin) {
			clash("overlaps the %s Pool %q", pool.Use, pool.Name)
		}
		for _, excluded := range Reserved(pool, pools).Ranges() {
			if excluded.Overlaps(within) {
				clash("overlaps %s, which Pool %q excludes", ipam.Format(excluded), pool.Name)
				break
			}
		}
	}
}

// Reserved returns what a Pool excludes and no Pool offers. One Pool may exclude a range to make room for another.
func Reserved(pool ipam.Pool, pools []ipam.Pool) *netipx.IPSet {
	reserved := pool.Excluded
	for _, other := range pools {
		reserved = ipam.Without(reserved, other.Offered)
	}
	return reserved
}

// Holders names ranges with the clusters that hold them, and the hosts that a deleted cluster's range waits for.
// A reader, if given, is the namespace that the text is for: it learns no other tenant's names.
func Holders(view store.View, held []record.HeldRange, reader string) string {
	names := make([]string, len(held))
	for i, h := range held {
		if reader != "" && !strings.HasPrefix(h.Allocation.Cluster, reader+"/") {
			names[i] = h.Prefix.String() + " of another tenant"
			continue
		}
		names[i] = fmt.Sprintf("%s of cluster %s", h.Prefix, h.Allocation.Cluster)
		if cluster := record.ClusterOf(view, h.Allocation); cluster == nil || cluster.DeletionTimestamp != nil {
			hosts := make([]string, len(h.Allocation.Members))
			for j, member := range h.Allocation.Members {
				hosts[j] = member.Host
			}
			names[i] += fmt.Sprintf(" (deleted; held until host %s is wiped or written off with `muster host forget`)", text.List(hosts))
		}
	}
	return text.List(names)
}
