package record

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// HostHistories are named after a host that has been wiped. One outlives its Host, since deleting that, or enrolling the machine again,
// erases nothing.
var HostHistories = declare[HostHistory](store.Kind{Name: "hosthistories", Since: 2, Indexes: []*store.Index{historiesByMachine, historiesByServed}})

// HostHistory is whom a host has worked for.
type HostHistory struct {
	metav1.ObjectMeta `json:"metadata"`

	// Served is nil for a host that is clear.
	Served *api.LastServed `json:"served,omitempty"`
	// Claim is the last that the host is known to have left. An agent that has erased another has a past that the store lacks.
	Claim string `json:"claim,omitempty"`
	// Machine tells the host when it is enrolled under another name.
	Machine string `json:"machine,omitempty"`
}

// machineOf sums up a host's network cards. It is empty if none is known.
func machineOf(view store.View, host string) string {
	return strings.Join(slices.Sorted(slices.Values(cmp.Or(Identities.Get(view, host), &Identity{}).Hardware.MACs)), " ")
}

// InheritHistory gives a newly enrolled host the history that its machine has under an earlier name.
func InheritHistory(tx *store.Tx, host string) error {
	machine := machineOf(tx, host)
	if machine == "" {
		return nil
	}
	for _, former := range slices.Collect(indexed(tx, historiesByMachine, machine)) {
		if machineOf(tx, former) == machine {
			continue
		}
		// The earlier name keeps its past too, since the disks may have stayed with it.
		left, moved := *HostHistories.Get(tx, former), *HostHistories.Get(tx, former)
		left.Machine, moved.Name, moved.Served = "", host, combine(moved.Served, LastServed(tx, host))
		return cmp.Or(HostHistories.Put(tx, &left), HostHistories.Put(tx, &moved))
	}
	return nil
}

// forgotWipes reports whether a host may have been wiped since a backup that would otherwise have said so.
func forgotWipes(view store.View, host string) bool {
	restore := Restores.Get(view, SiteName)
	return restore != nil && restore.BackupFormat >= HostHistories.Since && IsUnverified(view, host)
}

// MarkHistoryUnknown is for a host that is vouched for after a restore, unheard. It may have served anyone since the backup.
func MarkHistoryUnknown(tx *store.Tx, host string) error {
	if !forgotWipes(tx, host) || TrustsWipes(tx) {
		return nil
	}
	history := *cmp.Or(HostHistories.Get(tx, host), &HostHistory{ObjectMeta: metav1.ObjectMeta{Name: host}, Machine: machineOf(tx, host)})
	history.Served = combine(history.Served, &api.LastServed{Mixed: true})
	return HostHistories.Put(tx, &history)
}

// combine adds to what is known of a host's past. Either may be nil.
func combine(known, more *api.LastServed) *api.LastServed {
	if known != nil && more != nil && (more.Mixed || more.Namespace != known.Namespace) {
		return &api.LastServed{Namespace: known.Namespace, TenantUID: known.TenantUID, Mixed: true}
	}
	return cmp.Or(known, more)
}

var (
	historiesByMachine = indexBy(func(h *HostHistory) []string { return unlessEmpty(h.Machine) })
	historiesByServed  = indexBy(func(h *HostHistory) []string { return unlessEmpty(cmp.Or(h.Served, &api.LastServed{}).Namespace) })
)

// LastServed returns whom a host has served since it was last cleared, or nil.
func LastServed(view store.View, host string) *api.LastServed {
	return cmp.Or(HostHistories.Get(view, host), &HostHistory{}).Served
}

// TrustsWipes reports whether a wipe is enough for a host to change tenants. A store that has no HostHistories yet cannot ask for more.
func TrustsWipes(view store.View) bool {
	config := SiteConfigs.Get(view, api.SiteConfigName)
	return view.Format() < HostHistories.Since || config != nil && config.Spec.HostReuse == api.HostReuseTrust
}

// MayServe reports whether a free host may go to a namespace, as far as its past is concerned.
func MayServe(view store.View, host, namespace string) bool {
	return TrustsWipes(view) || LastServed(view, host).Admits(namespace, TenantUID(view, namespace))
}

// rememberService is for a host that leaves. A standby has run nothing, and so has served nobody.
func rememberService(tx *store.Tx, allocation *Allocation, claim Claim) error {
	if tx.Format() < HostHistories.Since {
		return nil
	}
	served := LastServed(tx, claim.Host)
	if !claim.IsStandby() {
		namespace, tenant := allocation.Namespace(), string(TenantOf(tx, allocation))
		// A cluster may have passed from one Tenant of its namespace to the next, by an administrator's act.
		mixed := served != nil && (served.Mixed || served.Namespace != namespace) && !TrustsWipes(tx)
		served = &api.LastServed{Namespace: namespace, TenantUID: tenant, Mixed: mixed}
	}
	return HostHistories.Put(tx, &HostHistory{ObjectMeta: metav1.ObjectMeta{Name: claim.Host}, Served: served, Claim: claim.UID, Machine: machineOf(tx, claim.Host)})
}

// HearOfWipe takes an agent's word for a wipe that the store has no record of, as after a restore.
// That word can only keep a host from more tenants. cluster is empty from an agent that is too old to remember it.
func HearOfWipe(tx *store.Tx, host, claim, cluster string) error {
	if tx.Format() < HostHistories.Since || claim == "" {
		return nil
	}
	known := HostHistories.Get(tx, host)
	if _, held := HolderOf(tx, host); known != nil && known.Claim == claim || held != nil && held.UID == claim {
		return nil
	}
	namespace, _, _ := strings.Cut(cluster, "/")
	var heard *api.LastServed
	if namespace != "" {
		heard = &api.LastServed{Namespace: namespace, TenantUID: TenantUID(tx, namespace)}
	} else if forgotWipes(tx, host) {
		heard = &api.LastServed{Mixed: true}
	}
	return HostHistories.Put(tx, &HostHistory{
		ObjectMeta: metav1.ObjectMeta{Name: host}, Served: combine(LastServed(tx, host), heard), Claim: claim, Machine: machineOf(tx, host),
	})
}
