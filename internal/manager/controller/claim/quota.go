package claim

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
)

const (
	// leastSlack is how far replacements may take even the smallest tenant past maxHosts: enough for a control plane.
	leastSlack = 3
	// mostIdleNamed keeps a refusal readable.
	mostIdleNamed = 10
)

// overQuota refuses a claim that would take a namespace past its Tenant's maxHosts.
type overQuota struct{ reason, message string }

func (e overQuota) Error() string { return e.message }

// limitsAlike ignores a Tenant's status. Either may be nil.
func limitsAlike(a, b *api.Tenant) bool {
	return a == b || a != nil && b != nil && a.UID == b.UID && equality.Semantic.DeepEqual(a.Spec, b.Spec)
}

func (p *proposal) hasQuota() bool { return p.tenant != nil && p.tenant.Spec.MaxHosts != nil }

// checkQuota judges the hosts that were chosen. Those that the tenant has used are counted already.
func (p *proposal) checkQuota(view store.View) error {
	if !p.hasQuota() {
		return nil
	}
	fresh := 0
	for _, host := range p.taken {
		if !record.IsIdleFor(view, host.Name, p.tenant.Name) {
			fresh++
		}
	}
	return p.judge(view, record.HostUseOf(view, p.tenant.Name), len(p.taken), fresh)
}

// checkQuotaAhead spares the search for hosts when no choice of them could be within the quota.
func (p *proposal) checkQuotaAhead(view store.View, groups []api.WorkerGroup, held []placement.Assignment) error {
	short, needed := map[string]int{}, 0
	for _, group := range groups {
		short[group.Name] = int(group.Count + group.Standby)
	}
	for _, assignment := range held {
		short[assignment.Group]--
	}
	for _, n := range short {
		needed += max(n, 0)
	}
	if p.tenant == nil && p.cluster.Status.NeedsTenant && needed > 0 {
		return overQuota{api.ReasonUnschedulable, fmt.Sprintf("cluster %q needs %d more hosts for a tenant whose Tenant %q is gone, and its limits with it. "+
			"Have an administrator apply that Tenant again, or take the cluster over by changing its spec.", p.cluster.Name, needed, p.cluster.Namespace)}
	}
	// Each cluster that has run leaves a last snapshot, which nothing but an order deletes.
	room := record.SnapshotRoom
	if record.Revivals.Get(view, string(p.cluster.UID)) != nil {
		room = record.RevivalRoom
	}
	if err := room(view, p.cluster.Namespace); err != nil && p.held == nil {
		return overQuota{api.ReasonUnschedulable, fmt.Sprintf("cluster %q is not started, since %v.", p.cluster.Name, err)}
	}
	if !p.hasQuota() {
		return nil
	}
	use := record.HostUseOf(view, p.tenant.Name)
	return p.judge(view, use, needed, needed-use.Idle)
}

// judge is for a claim of so many hosts, of which fresh do not count towards maxHosts yet.
func (p *proposal) judge(view store.View, use record.HostUse, needed, fresh int) error {
	if needed == 0 {
		return nil
	}
	// Hosts that the tenant has used take no more from the site, but its clusters must still stay within a limit that was lowered.
	if fresh <= 0 {
		use.Idle, fresh = 0, needed
	}
	limit, held := int(*p.tenant.Spec.MaxHosts), use.Counted()
	// A host that has a successor makes room for it. A replacement may also pass the limit by all other hosts that are leaving.
	slack := use.Replaced
	if p.replaced != "" {
		slack = use.Wiping + use.Stuck + use.Superseded + 1
		// Nor must an idle host that is cordoned or broken cost the tenant its repair. That is no reason for a replacement that it asks for itself.
		if p.reusedAll && use.Idle > 0 && !p.held.ClaimOn(p.replaced).TenantAsked {
			slack += use.Idle - (needed - fresh)
		}
	}
	// A tenant is root on its hosts, and could silence one successor after another.
	ceiling := limit + max(limit, leastSlack)
	account := fmt.Sprintf("cluster %q needs %d more hosts; Tenant %q holds %d and may hold %d.", p.cluster.Name, needed, p.tenant.Name, held, limit)
	switch within := held-slack+fresh <= limit; {
	case within && held+use.Covered+fresh <= ceiling:
		return nil
	case within && held-use.Wiping+use.Covered+fresh > ceiling:
		return overQuota{api.ReasonUnschedulable, fmt.Sprintf("%s With its dead and leaving hosts it would have more than %d, which is the most for a replacement. "+
			"Bring those back, or have an administrator raise maxHosts or write them off.", account, ceiling)}
	case within, p.replaced == "" && held-max(use.Wiping, slack)+fresh <= limit:
		return overQuota{api.ReasonWaitingForHosts, account + " Wait: it will fit once the wipes under way have finished."}
	case needed-fresh < use.Idle:
		return overQuota{api.ReasonUnschedulable, account + " Idle hosts that it has used count too, and this cluster cannot use them all. " +
			"Have an administrator raise maxHosts, or run `muster host clear " + strings.Join(p.idleNotTaken(view), " ") + "`."}
	}
	return overQuota{api.ReasonUnschedulable, account + " Lower a count, delete a cluster, or have an administrator raise maxHosts."}
}

func (p *proposal) idleNotTaken(view store.View) (names []string) {
	for name := range record.IdleHosts(view, p.tenant.Name) {
		if len(names) < mostIdleNamed && !slices.ContainsFunc(p.taken, func(host *api.Host) bool { return host.Name == name }) {
			names = append(names, name)
		}
	}
	return names
}
