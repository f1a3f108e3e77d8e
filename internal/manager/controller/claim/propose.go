package claim

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/departure"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/placement"
)

// proposal is a change to one cluster's allocation, or a refusal, with all that it was decided from.
type proposal struct {
	cluster *api.Cluster
	release *api.Release
	tenant  *api.Tenant
	free    *placement.Free
	// held is the allocation that was read, or nil, and taken are the free hosts as they were read.
	held  *record.Allocation
	taken []*api.Host
	// replaced is the host whose successor this is about, if any.
	replaced string
	// explain asks for the reason that each host was not chosen.
	explain bool
	// reusedAll is set once as many of the tenant's idle hosts are taken as will do.
	reusedAll bool

	placed      placement.Result
	lack        lack
	next        *record.Allocation
	authorities *record.ClusterAuthorities
	refusal     *record.Refusal
	// fault is a step that a claim's state did not allow.
	fault error
}

// proposals yields what to try, in order: a successor for each host that awaits one, and then the spec. There is at least one.
func proposals(view store.View, cluster *api.Cluster, free *placement.Free) iter.Seq[*proposal] {
	held := record.AllocationFor(view, cluster)
	return func(yield func(*proposal) bool) {
		for _, old := range cmp.Or(held, &record.Allocation{}).Claims {
			if old.AwaitsReplacement() && !yield(newProposal(view, cluster, free).replace(view, old)) {
				return
			}
		}
		if held != nil && record.IsPlaced(view, held, cluster) {
			return
		}
		yield(newProposal(view, cluster, free).forSpec(view))
	}
}

func newProposal(view store.View, cluster *api.Cluster, free *placement.Free) *proposal {
	return &proposal{cluster: cluster, held: record.AllocationFor(view, cluster), free: free, tenant: record.Tenants.Get(view, cluster.Namespace)}
}

// forSpec proposes the hosts that the cluster's spec asks for.
func (p *proposal) forSpec(view store.View) *proposal {
	if p.pickRelease(view, p.cluster.InEffect().Version); p.refusal == nil {
		p.choose(view, departure.Groups(p.cluster, p.held), departure.Contenders(view, p.held))
	}
	return p
}

// choose fills the groups, or refuses. The hosts that the tenant has used come before an even spread only where maxHosts demands it.
func (p *proposal) choose(view store.View, groups []api.WorkerGroup, held []placement.Assignment) {
	if p.refusedBy(p.checkQuotaAhead(view, groups, held)) {
		return
	}
	request, err := p.request(view, groups, held)
	if err != nil {
		p.setRefusal(api.ReasonUnschedulable, err.Error())
		return
	}
	p.lack.hosts = &request
	p.accept(view, p.place(view, request))
	if p.refusal == nil && p.checkQuota(view) != nil {
		request.ReuseFirst, p.reusedAll, p.taken = true, true, nil
		p.accept(view, p.place(view, request))
	}
}

func (p *proposal) accept(view store.View, result placement.Result) {
	switch p.placed = result; {
	case result.Feasible:
		p.assign(view, result.Assignments)
	case result.AfterWipes:
		p.setRefusal(api.ReasonWaitingForHosts, result.Message)
	default:
		p.setRefusal(api.ReasonUnschedulable, result.Message)
	}
}

// pickRelease keeps the Release that the cluster has, or had before its deletion, if the version allows that. Otherwise it takes the newest that it allows.
func (p *proposal) pickRelease(view store.View, version string) {
	var current string
	if p.held != nil {
		current = p.held.Version
	} else {
		current = record.FormerOf(view, p.cluster).Version
	}
	name := record.ReleaseFor(view, version, current)
	switch p.release = record.Releases.Get(view, name); {
	case p.release == nil && name != "" && api.UnsupportedKubernetes(name) != "":
		p.setRefusal(api.ReasonUnschedulable, fmt.Sprintf("cluster %q cannot run %s: %s.", p.cluster.Name, name, api.UnsupportedKubernetes(name)))
	case p.release == nil:
		p.setRefusal(api.ReasonUnschedulable, fmt.Sprintf("cluster %q needs %s, and the site has none. Have an administrator run `muster release add %s`.",
			p.cluster.Name, strings.TrimSpace("a Release "+name), cmp.Or(version, name, "VERSION")))
	case name == current:
	case p.held != nil:
		p.checkUpgrade(view)
	case p.release.Unsupported() != "":
		p.setRefusal(api.ReasonUnschedulable, fmt.Sprintf("cluster %q cannot run %s: %s.", p.cluster.Name, name, p.release.Unsupported()))
	}
}

func (p *proposal) checkUpgrade(view store.View) {
	oldest, newest := p.held.Versions()
	why := cmp.Or(api.VersionObjection(oldest, newest, p.release.Name), p.held.ObjectionTo(view, p.release))
	for _, claim := range p.held.Claims {
		if claim.IsStaying() && !slices.Contains(p.release.Architectures(), claim.Architecture) {
			why = fmt.Sprintf("that Release has no files for %s, which host %s is. Add the Release with them", claim.Architecture, claim.Host)
		}
	}
	if why != "" {
		p.setRefusal(api.ReasonUnschedulable, fmt.Sprintf("cluster %q cannot move to %s: %s.", p.cluster.Name, p.release.Name, why))
	}
}

// holding asks the allocations, not Host.status, which lags behind them.
func holding(view store.View, name string) (api.HostPhase, bool) {
	host := record.Hosts.Get(view, name)
	allocation, claim := record.HolderOf(view, name)
	deleted := false
	if claim != nil {
		cluster := record.ClusterOf(view, allocation)
		deleted = cluster == nil || cluster.DeletionTimestamp != nil
	}
	phase := lifecycle.StateOf(host).Outlook(record.FactsOf(view, host, claim), deleted).Phase()
	return phase, phase != api.HostAvailable && phase != api.HostPending
}

func (p *proposal) assign(view store.View, assignments []placement.Assignment) {
	name := metav1.ObjectMeta{Name: string(p.cluster.UID)}
	if p.held == nil {
		p.next = &record.Allocation{ObjectMeta: name, Cluster: store.KeyOf(p.cluster)}
		p.authorities = newAuthorities(name, p.next.Cluster)
	} else {
		p.next = p.held.Edit()
	}
	p.next.Version = p.release.Name
	settled := p.replaced == ""

	wanted := map[string]placement.Assignment{}
	for _, assignment := range assignments {
		wanted[assignment.Host] = assignment
	}
	for i := range p.next.Claims {
		claim := &p.next.Claims[i]
		assignment, stays := wanted[claim.Host]
		delete(wanted, claim.Host)
		switch {
		case !claim.IsStaying(), claim.IsKept() && (!stays || assignment.Standby):
		case !stays && claim.IsStandby():
			p.do(claim, lifecycle.Release)
		case !stays:
			p.sendAway(view, claim)
		case assignment.Standby && !claim.IsStandby():
			// A node becomes a standby only by way of a wipe, so the place stays open for another round.
			p.sendAway(view, claim)
			settled = settled && claim.IsKept()
		case claim.IsStandby() && !assignment.Standby:
			p.activate(claim)
		case p.replaced == "":
			p.retain(claim)
		}
	}
	for _, assignment := range wanted {
		host := record.Hosts.Get(view, assignment.Host)
		p.lack.chosen = append(p.lack.chosen, host.Name)
		addresses := addressesOf(host)
		if len(addresses) == 0 || addresses[0].Addr().String() != host.Status.Address {
			p.setRefusal(api.ReasonWaitingForHosts, fmt.Sprintf("host %s has yet to confirm its address %s. Have an administrator run `muster host check %[1]s`, which says why.", host.Name, host.Status.Address))
			return
		}
		p.taken = append(p.taken, host)
		claim := record.Claim{
			Host: host.Name, UID: string(uuid.NewUUID()), Group: assignment.Group,
			Addresses: addresses, Architecture: host.Status.Facts.Architecture, State: p.next.NewState(),
		}
		if !assignment.Standby {
			p.activate(&claim)
		}
		p.next.Claims = append(p.next.Claims, claim)
	}
	slices.SortFunc(p.next.Claims, func(a, b record.Claim) int { return strings.Compare(a.Host, b.Host) })
	if p.next.Steward == "" {
		p.next.Steward = p.next.Claims[slices.IndexFunc(p.next.Claims, record.Claim.IsControlPlane)].Host
	}
	if p.next.MarkPlaced(view, p.cluster); !settled {
		p.next.PlaceAgain()
	}
}

func (p *proposal) do(claim *record.Claim, event lifecycle.Event) {
	if err := claim.Do(event, time.Now()); err != nil {
		p.fault = fmt.Errorf("host %s: %w", claim.Host, err)
	}
}

// sendAway has a node or gateway leave, or keeps it if it holds data.
func (p *proposal) sendAway(view store.View, claim *record.Claim) {
	if !record.MustStay(view, p.held, *claim) {
		p.do(claim, lifecycle.Leave)
	} else if err := record.AwaitsFormat(view, 2); err != nil {
		p.setRefusal(api.ReasonBlocked, fmt.Sprintf("host %s may hold data, so nothing changes until the site can keep it: %v", claim.Host, err))
	} else {
		p.do(claim, lifecycle.Keep)
	}
}

// retain is for a host that has a place in the spec.
func (p *proposal) retain(claim *record.Claim) {
	if claim.IsKept() && claim.IsControlPlane() && !claim.ServesAPI() {
		p.do(claim, lifecycle.Rejoin)
	} else if claim.IsKept() {
		p.do(claim, lifecycle.Retain)
	}
	claim.EraseVolumes = claim.EraseVolumes && claim.Replacement() == lifecycle.Asked
}

// activate puts a standby to work.
func (p *proposal) activate(claim *record.Claim) {
	switch {
	case p.held == nil:
		p.do(claim, lifecycle.Found)
	case claim.Group == api.ControlPlaneGroup:
		p.do(claim, lifecycle.JoinControlPlane)
	default:
		p.do(claim, lifecycle.Join)
	}
}

func addressesOf(host *api.Host) []netip.Prefix {
	var addresses []netip.Prefix
	for _, text := range host.Status.Addresses {
		if address, err := netip.ParsePrefix(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func newAuthorities(name metav1.ObjectMeta, cluster string) *record.ClusterAuthorities {
	now := time.Now()
	return &record.ClusterAuthorities{
		ObjectMeta: name, Cluster: pki.NewAuthority(cluster, now), Etcd: pki.NewAuthority(cluster+" etcd", now),
		FrontProxy: pki.NewAuthority(cluster+" front proxy", now), ServiceAccountKey: pki.NewKey().PEM(),
		EncryptionKey: keyring.New(), ElectionKey: keyring.New(), JumpHostSeed: keyring.New(),
	}
}

func (p *proposal) setRefusal(reason, message string) {
	if p.replaced != "" {
		message = fmt.Sprintf("no host can take the place of %s: %s", p.replaced, message)
	}
	p.refusal = &record.Refusal{
		ObjectMeta: metav1.ObjectMeta{Name: string(p.cluster.UID)}, Cluster: store.KeyOf(p.cluster),
		SpecGeneration: p.cluster.Generation, Reason: reason, Message: message,
	}
}
