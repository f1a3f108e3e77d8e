package record

import (
	"iter"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// UnverifiedHosts are named after their Host. A restore makes one for each, and it goes once the host is known to agree with the store.
var UnverifiedHosts = declare[UnverifiedHost](store.Kind{Name: "doubts", Indexes: []*store.Index{unverifiedByCluster}})

// UnverifiedHost is a host that may hold something other than what the store says.
type UnverifiedHost struct {
	metav1.ObjectMeta `json:"metadata"`

	// Expected is the UID of the cluster that the store has the host in, if any.
	Expected string `json:"expected,omitempty"`
	// Heard is set once the host has reported. Holding is then its word, and nil if it is idle.
	Heard   bool              `json:"heard,omitempty"`
	Holding *protocol.Holding `json:"holding,omitempty"`
	// Stranger marks a host that has a certificate of the site and no Identity, so that it cannot report.
	Stranger bool `json:"stranger,omitempty"`
	// SealRead is set once the revocations in the host's seal have been taken back.
	SealRead bool `json:"sealRead,omitempty"`
}

// Clusters returns the UIDs of the clusters that the host is in, by the store's word or by its own.
func (d *UnverifiedHost) Clusters() []string {
	uids := []string{d.Expected}
	if d.Holding != nil {
		uids = append(uids, d.Holding.ClusterUID)
	}
	return slices.DeleteFunc(slices.Compact(uids), func(uid string) bool { return uid == "" })
}

var unverifiedByCluster = indexBy((*UnverifiedHost).Clusters)

// UnverifiedOf yields, in the order of their hosts, the UnverifiedHosts that concern the cluster with this UID.
func UnverifiedOf(view store.View, uid string) iter.Seq[*UnverifiedHost] {
	return func(yield func(*UnverifiedHost) bool) {
		for host := range indexed(view, unverifiedByCluster, uid) {
			if !yield(UnverifiedHosts.Get(view, host)) {
				return
			}
		}
	}
}

// IsUnverified reports whether a host may be running something that the store does not know of.
func IsUnverified(view store.View, host string) bool { return UnverifiedHosts.Get(view, host) != nil }

// Unheard returns the hosts that have not reported since a restore. They may be using any address that the store has as free.
func Unheard(view store.View) (hosts []string) {
	for unverified := range UnverifiedHosts.All(view) {
		if !unverified.Heard {
			hosts = append(hosts, unverified.Name)
		}
	}
	return hosts
}

// MayHoldLaterRecords returns the unverified hosts that have a seal from after the backup, or have yet to say. Records' revisions
// tell whether the sealed ones are later, so nothing may rewrite the store wholesale while there are any.
func MayHoldLaterRecords(view store.View) (hosts []string) {
	restore := Restores.Get(view, SiteName)
	for unverified := range UnverifiedHosts.All(view) {
		if !unverified.Heard || restore != nil && unverified.Holding != nil && unverified.Holding.Escrow.Revision > restore.BackupRevision {
			hosts = append(hosts, unverified.Name)
		}
	}
	return hosts
}

// ReportedRanges returns, in address order, the ranges and floating addresses that the unverified hosts say they use.
func ReportedRanges(view store.View) (ranges []netip.Prefix) {
	for unverified := range UnverifiedHosts.All(view) {
		if unverified.Holding != nil {
			ranges = append(ranges, unverified.Holding.Ranges...)
		}
	}
	slices.SortFunc(ranges, netip.Prefix.Compare)
	return slices.Compact(ranges)
}

// Hear stores what a host holds, if it is unverified. On a site that was ever restored, so is a host that runs what no allocation gave it.
func Hear(tx *store.Tx, host string, holding *protocol.Holding) error {
	heard := UnverifiedHost{ObjectMeta: metav1.ObjectMeta{Name: host}, Heard: true, Holding: holding}
	if old := UnverifiedHosts.Get(tx, host); old != nil {
		heard.Expected, heard.SealRead = old.Expected, old.SealRead
	} else if holding == nil || Restores.Get(tx, SiteName) == nil {
		return nil
	} else if holder, _ := HolderOf(tx, host); holder != nil {
		return nil
	}
	return UnverifiedHosts.Put(tx, new(heard))
}
