package addressing

import (
	"fmt"
	"net/netip"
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
		r.refuse("the pinned %s %s %s. Pin another in %s, or leave that out", p.noun, ipam.Format(netipx.RangeOfPrefix(pin)), fmt.Sprintf(format, args...), p.field)
	}
	// This comes first and alone, so that a tenant cannot use pins to map the rest of the site.
	if excess := r.beyondShare(p, pin); excess != "" {
		clash("%s", excess)
		return
	}
	within := netipx.RangeOfPrefix(pin)
	if held := record.HeldRanges(r.view, within); len(held) > 0 {
		clash("overlaps %s", Holders(r.view, held, r.cluster.Namespace))
	}
	if found := r.machinesIn(within); found != "" && pin.IsSingleIP() {
		clash("is the address of %s", found)
	} else if found != "" {
		clash("contains the address of %s", found)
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

// beyondShare says how a pin takes more than the cluster's Tenant would be given without it, or returns "".
// Prefixes nest, so a pin that is no larger than a cut spoils only one.
func (r *request) beyondShare(p purpose, pin netip.Prefix) string {
	insidePods := p.use == api.UseServices && r.pods.Overlaps(pin) && r.pods.Bits() < pin.Bits()
	if r.tenant == nil || insidePods {
		return ""
	}
	family := ipam.FamilyOf(pin.Addr())
	pools := poolsFor(r.permittedPools(), p.use, family)
	var offers []string
	for _, pool := range pools {
		if cut := family.Bits(pool.CutSize); pool.Offered.ContainsPrefix(pin) && pin.Bits() < cut {
			return fmt.Sprintf("is larger than the /%d that Pool %q gives a tenant's cluster", cut, pool.Name)
		} else if pool.Offered.ContainsPrefix(pin) {
			return ""
		}
		for _, offered := range pool.Offered.Ranges() {
			if ipam.FamilyOf(offered.From()) == family {
				offers = append(offers, fmt.Sprintf("%s in %q", ipam.Format(offered), pool.Name))
			}
		}
	}
	if len(offers) == 0 {
		return fmt.Sprintf("is in none of the Pools that Tenant %q may use: an administrator has given it no %s Pool with use: %s", r.tenant.Name, family, p.use)
	}
	return fmt.Sprintf("is in none of the Pools that Tenant %q may use (%s)", r.tenant.Name, text.List(offers))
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
			hosts := make([]string, len(h.Allocation.Claims))
			for j, claim := range h.Allocation.Claims {
				hosts[j] = claim.Host
			}
			names[i] += fmt.Sprintf(" (deleted; held until host %s is wiped, or %s)", text.List(hosts), writtenOff(hosts))
		}
	}
	return text.List(names)
}

// writtenOff says how hosts that will not return give up their addresses.
func writtenOff(hosts []string) string {
	return fmt.Sprintf("an administrator writes it off with `muster host forget %s`", text.Arguments(hosts))
}
