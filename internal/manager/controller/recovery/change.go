package recovery

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

// change is how the hosts of one cluster differ from its allocation.
type change struct {
	view       store.View
	cluster    *api.Cluster
	allocation *record.Allocation
	// holdings are those of the hosts that run the cluster and do not agree with the store.
	holdings map[string]*protocol.Holding
	// peers are the hosts that the cluster's control plane names. Only hosts that the store knows have a say.
	peers []string

	// Replanned hosts follow another plan, those that left hold their claims no more, and the control plane no longer names the dismissed.
	replanned, left, dismissed []string
	// joined are hosts that the allocation lacks, and silent ones have not reported.
	joined, silent []string

	// next is the allocation as the hosts describe it.
	next *record.Allocation
	// found is for people, and obstacles say why next must not be accepted.
	found, obstacles []string
}

func (c *comparison) changeOf(cluster *api.Cluster, allocation *record.Allocation) *change {
	ch := &change{view: c.view, cluster: cluster, allocation: allocation, holdings: map[string]*protocol.Holding{}}
	ch.gather(c)
	ch.noteHosts(ch.replanned, "the plan or the spec is not the store's")
	ch.noteHosts(ch.joined, "in it, and not in the store")
	ch.noteHosts(ch.left, "no longer in it")
	ch.noteHosts(ch.dismissed, "no longer named by its control plane. Accepting drops it from the cluster, and leaves its volumes for `muster agent wipe`")
	ch.noteHosts(ch.silent, "not heard since the restore")
	if len(ch.silent) > 0 {
		ch.object("Bring back or vouch for %s", text.List(ch.silent))
	}
	ch.checkJoined()
	if ch.draft() {
		ch.checkSpec()
		ch.checkPlans()
	}
	return ch
}

func (ch *change) gather(c *comparison) {
	for unverified := range record.UnverifiedOf(ch.view, ch.allocation.Name) {
		claim, held := ch.allocation.ClaimOn(unverified.Name), unverified.Holding
		switch c.standingOf(unverified) {
		case unheard:
			ch.silent = append(ch.silent, unverified.Name)
		case otherPlan:
			if claim == nil {
				continue
			}
			ch.replanned, ch.holdings[unverified.Name] = append(ch.replanned, unverified.Name), held
			if claim.Group == api.ControlPlaneGroup {
				ch.peers = append(ch.peers, held.Peers...)
			}
		case otherClaim:
			if claim != nil && !claim.IsWiping() {
				ch.left = append(ch.left, unverified.Name)
			}
			if held != nil && held.ClusterUID == ch.allocation.Name {
				ch.joined, ch.holdings[unverified.Name] = append(ch.joined, unverified.Name), held
			}
		}
	}
	slices.Sort(ch.peers)
	ch.peers = slices.Compact(ch.peers)
	// A host that returns late knows nothing of those that have joined since, and must not outvote one that follows the store.
	vouched := slices.ContainsFunc(ch.allocation.Claims, func(c record.Claim) bool {
		return c.ServesAPI() && !record.IsUnverified(ch.view, c.Host) && record.IsConnected(record.Hosts.Get(ch.view, c.Host))
	})
	for _, claim := range ch.allocation.Claims {
		if len(ch.peers) > 0 && !vouched && claim.IsActive() && !ch.isPeer(claim.Host) && !slices.Contains(ch.left, claim.Host) {
			ch.dismissed = append(ch.dismissed, claim.Host)
			delete(ch.holdings, claim.Host)
		}
	}
	ch.silent = slices.DeleteFunc(ch.silent, func(host string) bool { return slices.Contains(ch.dismissed, host) })
	// The block of a silent peer that the store lacks would be given again.
	for _, peer := range ch.peers {
		if unverified := record.UnverifiedHosts.Get(ch.view, peer); unverified != nil && !unverified.Heard {
			ch.silent = addOnce(ch.silent, peer)
		} else if unverified == nil && ch.allocation.ClaimOn(peer) == nil {
			ch.note("%s: named by its control plane, and otherwise unknown", peer)
		}
	}
}

func (ch *change) isPeer(host string) bool {
	_, found := slices.BinarySearch(ch.peers, host)
	return found
}

func (ch *change) checkJoined() {
	for _, host := range ch.joined {
		other, claim := record.HolderOf(ch.view, host)
		switch held := ch.holdings[host]; {
		case claim != nil && other.Name != ch.allocation.Name && claim.IsControlPlane():
			ch.object("The store has %s in the control plane of cluster %s: accept or delete that first", host, other.Cluster)
		case len(held.Self.Addresses) == 0, !held.Standby && !ch.isPeer(host):
			// A host's own word must not get it into a cluster.
			ch.object("No control-plane host that the store knows names %s: restore a later backup, or run `muster agent wipe` there", host)
		}
	}
}

// checkSpec keeps a spec that is out of date from draining the hosts that have joined, or asking for the old version.
func (ch *change) checkSpec() {
	const apply = "apply the cluster's latest manifest"
	running, grown := map[string]int32{}, map[string]bool{}
	for _, claim := range ch.next.Claims {
		if claim.IsStaying() && !claim.IsStandby() && !claim.IsKept() {
			running[claim.Group]++
			grown[claim.Group] = grown[claim.Group] || slices.Contains(ch.joined, claim.Host)
		}
	}
	asked := map[string]int32{}
	for _, group := range ch.cluster.InEffect().Groups() {
		asked[group.Name] = group.Count
	}
	for _, group := range slices.Sorted(maps.Keys(running)) {
		if grown[group] && running[group] > asked[group] {
			ch.object("Group %s runs %d hosts and its spec asks for %d: "+apply, group, running[group], asked[group])
		}
	}
	if version := ch.next.Version; version != ch.allocation.Version {
		ch.note("it runs %s, and the store has %s", version, ch.allocation.Version)
		if record.Releases.Get(ch.view, version) == nil {
			ch.object("Run `muster release add %s`", version)
		}
		if asked := ch.cluster.InEffect().Version; !api.AllowsRelease(asked, version) {
			ch.object("Its spec asks for %s: "+apply+", or remove spec.version", asked)
		}
	}
}

// checkPlans trusts nothing of the draft: the plans that follow from it must leave each host its programs, its trust and its etcd.
func (ch *change) checkPlans() {
	if len(ch.obstacles) > 0 {
		return
	}
	plans := plan.ForCluster(ch.view, ch.next)
	for _, host := range slices.Sorted(maps.Keys(ch.holdings)) {
		claim, held := ch.next.ClaimOn(host), ch.holdings[host]
		wanted := plans.Plan(*claim).Node.Holding()
		switch {
		case !claim.IsActive(), wanted == nil && !claim.IsControlPlane():
			// It runs nothing, or has yet to be set up and takes after the others.
			continue
		case wanted == nil, held.Programs != wanted.Programs:
			ch.beyondRepair("%s is in the middle of an upgrade, or runs other files than the Release's", host)
			continue
		case held.Authority != wanted.Authority:
			ch.beyondRepair("its CA is not the store's")
		case claim.IsControlPlane() && (held.Self.NoAPI != wanted.Self.NoAPI || !sameMembership(held.Etcd, wanted.Etcd)):
			ch.beyondRepair("its control plane is in the middle of a change")
		}
		if len(held.Routers) > 0 && !slices.ContainsFunc(plans.RoutersOf(*claim), func(r protocol.Router) bool { return slices.Contains(held.Routers, r.Digest()) }) {
			ch.note("its hosts have BGP peers that the store lacks")
			ch.object("Apply the latest SiteConfig and the Secrets of its peers, or its addresses would be withdrawn")
		}
		if held.Settings != wanted.Settings {
			ch.note("its flags, files or registries are not the store's: accepting restarts the programs concerned on all its hosts at once")
		}
	}
}

func sameMembership(a, b protocol.EtcdMembership) bool {
	return a.Off == b.Off && a.Data == b.Data && slices.Equal(a.Members, b.Members)
}

func (ch *change) noteHosts(hosts []string, what string) {
	if len(hosts) > 0 {
		ch.note("%s: %s", text.List(hosts), what)
	}
}

func (ch *change) note(format string, args ...any) {
	ch.found = addOnce(ch.found, fmt.Sprintf(format, args...))
}

func (ch *change) object(format string, args ...any) {
	ch.obstacles = addOnce(ch.obstacles, fmt.Sprintf(format, args...))
}

// beyondRepair is for what only the records of the lost time could explain.
func (ch *change) beyondRepair(format string, args ...any) {
	ch.note(format, args...)
	ch.object("The store's plans would break it: restore a later backup, or move its work to a new cluster and delete it")
}

func addOnce(lines []string, line string) []string {
	if slices.Contains(lines, line) {
		return lines
	}
	return append(lines, line)
}

func (ch *change) difference() api.Difference {
	hosts := slices.Concat(ch.replanned, ch.left, ch.dismissed, ch.joined, ch.silent)
	slices.Sort(hosts)
	d := api.Difference{Kind: api.ChangedCluster, Name: ch.allocation.Cluster, Found: ch.found, Hosts: slices.Compact(hosts)}
	var lost []string
	for _, held := range ch.holdings {
		lost = append(lost, slices.DeleteFunc(slices.Clone(held.Apps), func(name string) bool {
			return record.Apps.Get(ch.view, store.Key(ch.cluster.Namespace, name)) != nil
		})...)
	}
	if slices.Sort(lost); len(lost) > 0 {
		d.Found = append(d.Found, "it runs the Apps "+text.List(slices.Compact(lost))+", which the store lacks")
	}
	if d.Next = strings.Join(ch.obstacles, ". "); d.Next == "" {
		d.Next = fmt.Sprintf("Apply the latest manifests of the cluster and its Apps, then run `muster restore accept cluster %s -n %s`", ch.cluster.Name, ch.cluster.Namespace)
	}
	return d
}
