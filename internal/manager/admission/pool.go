package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/addressing"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// poolEdit is a write to a Pool. A Pool that does not exist, before or after, has no ranges and no use.
type poolEdit struct {
	view    store.View
	was, is ipam.Pool
	others  []ipam.Pool
}

func checkPool(view store.View, before, after *api.Pool) error {
	name := cmp.Or(after, before).Name
	edit := poolEdit{
		view: view, was: ipam.ReadPool(cmp.Or(before, &api.Pool{})), is: ipam.ReadPool(cmp.Or(after, &api.Pool{})),
		others: slices.DeleteFunc(addressing.Pools(view), func(pool ipam.Pool) bool { return pool.Name == name }),
	}
	faults := slices.Concat(edit.overlaps(), edit.withdrawals(), edit.intrusions())
	if len(faults) == 0 {
		return nil
	}
	return forbidden(api.GroupVersion.WithResource("pools").GroupResource(), name, "%s", strings.Join(faults, ". Also, "))
}

// overlaps compares what the Pools offer, so one Pool may lie in another's exclusion.
func (e poolEdit) overlaps() []string {
	var faults []string
	for _, other := range e.others {
		shared := ipam.Without(e.is.Offered, ipam.Without(e.is.Offered, other.Offered))
		var ranges []string
		for _, r := range shared.Ranges() {
			ranges = append(ranges, ipam.Format(r))
		}
		if len(ranges) == 0 {
			continue
		}
		fault := fmt.Sprintf("it shares %s with Pool %q", text.List(ranges), other.Name)
		if holders := e.holdersIn(shared); holders != "" {
			fault += ", where these are in use: " + holders
		}
		faults = append(faults, fault+". Choose other ranges, or exclude those from one of the two")
	}
	return faults
}

// withdrawals refuses to take from under a cluster what it holds.
func (e poolEdit) withdrawals() []string {
	const wait = "Delete those clusters first, and wait until their hosts are wiped; for a Service's address, delete the Service"
	if e.is.Use != e.was.Use {
		switch holders := e.holdersIn(e.was.Offered); {
		case holders == "":
		case e.is.Use == "":
			return []string{fmt.Sprintf("it is in use: %s. %s", holders, wait)}
		default:
			return []string{fmt.Sprintf("spec.use cannot change while the Pool is in use: %s. %s", holders, wait)}
		}
	}
	if holders := e.holdersIn(e.was.Offered); holders != "" && e.is.BGP != e.was.BGP {
		return []string{fmt.Sprintf("spec.announce cannot change while the Pool is in use: %s. Put other ranges into another Pool", holders)}
	}
	var lost netipx.IPSetBuilder
	lost.AddSet(ipam.Without(e.was.Offered, e.is.Offered))
	// An exclusion outside the ranges keeps pins off, so it may not land on one.
	lost.AddSet(ipam.Without(addressing.Reserved(e.is, e.others), e.was.Excluded))
	set, _ := lost.IPSet()
	if holders := e.holdersIn(set); holders != "" {
		return []string{fmt.Sprintf("it would drop or exclude what is in use: %s. %s", holders, wait)}
	}
	return nil
}

// intrusions keeps endpoints out of clusters' ranges. Other Pools may cover pinned ranges, and cut around them.
func (e poolEdit) intrusions() []string {
	if e.is.Use != api.UseEndpoints {
		return nil
	}
	if holders := e.holdersIn(ipam.Without(e.is.Offered, e.was.Offered)); holders != "" {
		return []string{fmt.Sprintf("its addresses lie in %s. Choose addresses on the hosts' own subnet", holders)}
	}
	return nil
}

func (e poolEdit) holdersIn(set *netipx.IPSet) string {
	return addressing.Holders(e.view, addressing.HeldIn(e.view, set), "")
}

// checkPeers refuses to take the last router from clusters that are reached through them, as a file that omits spec.bgp would.
func checkPeers(view store.View, before, after *api.SiteConfig) error {
	if before == nil || len(before.Spec.BGP.Peers) == 0 || after != nil && len(after.Spec.BGP.Peers) > 0 {
		return nil
	}
	var clusters []string
	for allocation := range record.Allocations.All(view) {
		if allocation.UsesBGP() && record.ClusterOf(view, allocation) != nil {
			clusters = append(clusters, allocation.Cluster)
		}
	}
	if len(clusters) == 0 {
		return nil
	}
	return forbidden(api.GroupVersion.WithResource("siteconfigs").GroupResource(), before.Name,
		"without spec.bgp.peers nothing would announce the addresses of %s. Keep the peers", text.List(clusters))
}
