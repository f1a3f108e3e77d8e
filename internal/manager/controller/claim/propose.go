package claim

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/muster/muster/api"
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
	// held is the allocation that was read, or nil, and taken are the free hosts as they were read.
	held  *record.Allocation
	taken []*api.Host

	next        *record.Allocation
	authorities *record.ClusterAuthorities
	refusal     *record.Refusal
}

func propose(view store.View, cluster *api.Cluster) *proposal {
	p := &proposal{cluster: cluster, held: record.AllocationFor(view, cluster), tenant: record.Tenants.Get(view, cluster.Namespace)}
	if p.release = p.pickRelease(view); p.release == nil {
		return p
	}
	switch result := p.place(view); {
	case result.Feasible:
		p.assign(view, result.Assignments)
	case result.AfterWipes:
		p.setRefusal(api.ReasonWaitingForHosts, result.Message)
	default:
		p.setRefusal(api.ReasonUnschedulable, result.Message)
	}
	return p
}

func (p *proposal) pickRelease(view store.View) *api.Release {
	version := p.cluster.Spec.Version
	if p.held != nil {
		version = p.held.Version
	}
	release := record.Releases.Get(view, version)
	if version == "" {
		release = record.NewestRelease(view)
	}
	if release == nil {
		p.setRefusal(api.ReasonUnschedulable, fmt.Sprintf("cluster %q needs %s, and the site has none. Run `muster release add %s`.",
			p.cluster.Name, strings.TrimSpace("a Release "+version), cmp.Or(version, "VERSION")))
	}
	return release
}

func staying(allocation *record.Allocation) []placement.Assignment {
	if allocation == nil {
		return nil
	}
	var held []placement.Assignment
	for _, member := range allocation.Members {
		if member.Stage == "" {
			held = append(held, placement.Assignment{Host: member.Host, Group: member.Group, Standby: member.Standby})
		}
	}
	return held
}

// holding asks the allocations, not Host.status, which lags behind them.
func holding(view store.View, name string) (api.HostPhase, bool) {
	if record.QuarantinedBy(view, name) != "" {
		return api.HostQuarantined, true
	}
	allocation, member := record.HolderOf(view, name)
	if member == nil {
		// The host was freed and described in one transaction, so its status is current.
		return api.HostQuarantined, record.InDoubt(view, name) || record.Hosts.Get(view, name).Status.Phase == api.HostQuarantined
	}
	if cluster := record.ClusterOf(view, allocation); member.Stage == "" && cluster != nil && cluster.DeletionTimestamp == nil {
		return api.HostClaimed, true
	}
	if record.IsConnected(record.Hosts.Get(view, name)) {
		return api.HostWiping, true
	}
	return api.HostQuarantined, true
}

func (p *proposal) assign(view store.View, assignments []placement.Assignment) {
	name := metav1.ObjectMeta{Name: string(p.cluster.UID)}
	if p.held == nil {
		p.next = &record.Allocation{ObjectMeta: name, Cluster: store.KeyOf(p.cluster), Version: p.release.Name}
		p.authorities = newAuthorities(name, p.next.Cluster)
	} else {
		p.next = p.held.Edit()
	}
	p.next.Generation = p.cluster.Generation

	wanted := map[string]placement.Assignment{}
	for _, assignment := range assignments {
		wanted[assignment.Host] = assignment
	}
	for i := range p.next.Members {
		member := &p.next.Members[i]
		assignment, stays := wanted[member.Host]
		delete(wanted, member.Host)
		switch {
		case member.Stage != "":
		case !stays && member.Standby:
			member.Stage = record.Wiping
		case !stays:
			member.Stage = record.Draining
		case assignment.Standby && !member.Standby:
			// A node becomes a standby only by way of a wipe, so the place stays open for another round.
			member.Stage, p.next.Generation = record.Draining, 0
		default:
			member.Standby = assignment.Standby
		}
	}
	for _, assignment := range wanted {
		host := record.Hosts.Get(view, assignment.Host)
		addresses := addressesOf(host)
		if len(addresses) == 0 || addresses[0].Addr().String() != host.Status.Address {
			p.setRefusal(api.ReasonWaitingForHosts, fmt.Sprintf("host %s has yet to confirm its address %s; `muster host check %[1]s` says why.", host.Name, host.Status.Address))
			return
		}
		p.taken = append(p.taken, host)
		p.next.Members = append(p.next.Members, record.Member{
			Host: host.Name, Claim: string(uuid.NewUUID()), Group: assignment.Group, Standby: assignment.Standby,
			Addresses: addresses, Architecture: host.Status.Facts.Architecture,
		})
	}
	slices.SortFunc(p.next.Members, func(a, b record.Member) int { return strings.Compare(a.Host, b.Host) })
	if p.next.Steward == "" {
		p.next.Steward = p.next.Members[slices.IndexFunc(p.next.Members, record.Member.IsControlPlane)].Host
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
		EncryptionKey: randomKey(), ElectionKey: randomKey(), JumpHostSeed: randomKey(),
	}
}

func randomKey() []byte {
	key := make([]byte, 32)
	_, _ = rand.Read(key)
	return key
}

func (p *proposal) setRefusal(reason, message string) {
	p.refusal = &record.Refusal{
		ObjectMeta: metav1.ObjectMeta{Name: string(p.cluster.UID)}, Cluster: store.KeyOf(p.cluster),
		SpecGeneration: p.cluster.Generation, Reason: reason, Message: message,
	}
}
