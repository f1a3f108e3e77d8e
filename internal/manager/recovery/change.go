package recovery

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

// change is how the hosts of one cluster differ from its allocation.
type change struct {
	cluster    *api.Cluster
	allocation *record.Allocation
	// left are members that no longer hold their claims, and joined are hosts that the allocation lacks.
	left   []record.Member
	joined []*record.Doubt
	// replanned hosts follow another plan, and silent ones have not said.
	replanned, silent []string
	// peers are the hosts that the control plane counts as the cluster's.
	peers []string
	// step is the steward's count of changes to etcd.
	step int

	// found is for people, and obstacles say why the store's plans would harm the cluster.
	found, obstacles []string
}

func (c *comparison) changeOf(cluster *api.Cluster, allocation *record.Allocation) *change {
	ch := &change{cluster: cluster, allocation: allocation}
	for doubt := range record.DoubtsAbout(c.view, allocation.Name) {
		member := allocation.Member(doubt.Name)
		switch c.standingOf(doubt) {
		case unheard:
			ch.silent = append(ch.silent, doubt.Name)
		case otherPlan:
			ch.replanned = append(ch.replanned, doubt.Name)
			ch.comparePlans(doubt, c.wanted(allocation, *member))
		case otherClaim:
			if member != nil && member.Stage != record.Wiping {
				ch.left = append(ch.left, *member)
			}
			if doubt.Holding != nil && doubt.Holding.ClusterUID == allocation.Name {
				ch.joined = append(ch.joined, doubt)
			}
		}
	}
	slices.Sort(ch.peers)
	ch.peers = slices.Compact(ch.peers)
	ch.checkLeft()
	ch.checkJoined(c)
	ch.checkSilent(c)
	if len(ch.replanned) > 0 {
		ch.note("%s: the plan is not the store's", text.List(ch.replanned))
	}
	return ch
}

func (ch *change) note(format string, args ...any) {
	ch.found = addOnce(ch.found, fmt.Sprintf(format, args...))
}

func (ch *change) object(format string, args ...any) {
	ch.obstacles = addOnce(ch.obstacles, fmt.Sprintf(format, args...))
}

func addOnce(lines []string, line string) []string {
	if slices.Contains(lines, line) {
		return lines
	}
	return append(lines, line)
}

// beyondRepair is for what only the records of the lost time could explain.
func (ch *change) beyondRepair(format string, args ...any) {
	ch.note(format, args...)
	ch.object("The store's plans would break it: restore a later backup, or move its work to a new cluster and delete it")
}

func (ch *change) comparePlans(doubt *record.Doubt, wanted *protocol.Holding) {
	held := doubt.Holding
	ch.peers, ch.step = append(ch.peers, held.Peers...), max(ch.step, held.Step)
	if wanted == nil {
		// Another host has yet to be set up, and takes after those that are.
		if held.Self.IsControlPlane() {
			ch.beyondRepair("the store has no plan for its control plane")
		}
		return
	}
	if held.Version != wanted.Version {
		ch.beyondRepair("it runs %s, and the store has %s", held.Version, wanted.Version)
	}
	if wanted.Standby && !held.Standby {
		// A standby that was promoted has joined the cluster, under the claim that it had.
		ch.joined = append(ch.joined, doubt)
		return
	}
	if held.Version == wanted.Version && held.Programs != wanted.Programs {
		ch.beyondRepair("%s runs other programs than the store's, as it would during an upgrade", doubt.Name)
	}
	if held.Settings != wanted.Settings {
		ch.note("its flags, files or registries are not the store's: accepting restarts the programs concerned on all its hosts at once")
	}
	if held.Authority != wanted.Authority {
		ch.beyondRepair("its authority is not the store's")
	}
	if !slices.Equal(held.ControlPlanes, wanted.ControlPlanes) {
		ch.beyondRepair("its control plane is %s, and the store has %s", text.List(held.ControlPlanes), text.List(wanted.ControlPlanes))
	} else if held.Etcd != wanted.Etcd {
		ch.beyondRepair("its etcd was rebuilt, or has other members than the store's")
	}
	if lost := slices.DeleteFunc(slices.Clone(held.Apps), func(app string) bool { return slices.Contains(wanted.Apps, app) }); len(lost) > 0 {
		ch.note("it runs the Apps %s, which the store's plan for %s lacks", text.List(lost), doubt.Name)
	}
}

func (ch *change) checkLeft() {
	if len(ch.left) == 0 {
		return
	}
	var hosts []string
	for _, member := range ch.left {
		hosts = append(hosts, member.Host)
	}
	switch {
	case len(ch.replanned) == 0 && len(ch.joined) == 0 && slices.ContainsFunc(ch.left, record.Member.IsControlPlane):
		ch.object("If it was deleted after the backup, delete it again; that wipes no other cluster")
	case slices.ContainsFunc(ch.left, record.Member.IsControlPlane):
		ch.beyondRepair("its control plane has other hosts")
	}
	ch.note("%s: no longer in it", text.List(hosts))
}

func (ch *change) checkJoined(c *comparison) {
	hosts, groups := []string{}, map[string]int32{}
	for _, doubt := range ch.joined {
		hosts = append(hosts, doubt.Name)
		other, member := record.HolderOf(c.view, doubt.Name)
		switch held := doubt.Holding; {
		case member != nil && other.Name != ch.allocation.Name && member.IsControlPlane():
			ch.object("The store has %s in cluster %s: delete that, and resume", doubt.Name, other.Cluster)
		case len(held.Self.Addresses) == 0:
			ch.object("%s reports no address: run `muster agent wipe` there", doubt.Name)
		case held.Standby:
		case held.Self.IsControlPlane():
			ch.beyondRepair("its control plane has other hosts")
		case !slices.Contains(ch.peers, doubt.Name):
			// A host's own word must not get it into a cluster.
			ch.object("Its control plane does not name %s: run `muster agent wipe` there", doubt.Name)
		default:
			groups[held.Self.Group]++
		}
	}
	if len(hosts) > 0 {
		ch.note("%s: in it, and not in the store", text.List(hosts))
	}
	ch.checkRoom(groups)
}

// checkRoom keeps a spec that is out of date from draining the hosts that have joined.
func (ch *change) checkRoom(joined map[string]int32) {
	asked := map[string]int32{}
	for _, group := range ch.cluster.Spec.Groups() {
		asked[group.Name] = group.Count
	}
	for _, group := range slices.Sorted(maps.Keys(joined)) {
		running := joined[group]
		for _, member := range ch.allocation.Members {
			stays := !slices.ContainsFunc(ch.left, func(m record.Member) bool { return m.Host == member.Host })
			if member.Group == group && member.Stage == "" && !member.Standby && stays {
				running++
			}
		}
		if running > asked[group] {
			ch.object("Group %s runs %d hosts and its spec asks for %d: apply the cluster's latest manifest", group, running, asked[group])
		}
	}
}

// checkSilent covers the peers too: the block of one that the store lacks would be given again.
func (ch *change) checkSilent(c *comparison) {
	for _, peer := range ch.peers {
		if doubt := record.Doubts.Get(c.view, peer); doubt != nil && !doubt.Heard {
			ch.silent = addOnce(ch.silent, peer)
		} else if doubt == nil && ch.allocation.Member(peer) == nil {
			ch.note("%s: a peer of its control plane, of which nothing else is known", peer)
		}
	}
	if len(ch.silent) > 0 {
		ch.note("%s: not heard since the restore", text.List(ch.silent))
		ch.object("Bring back or vouch for %s", text.List(ch.silent))
	}
}

func (ch *change) difference() api.Difference {
	d := api.Difference{Kind: api.ChangedCluster, Name: ch.allocation.Cluster, Found: ch.found, Hosts: slices.Concat(ch.replanned, ch.silent)}
	for _, member := range ch.left {
		d.Hosts = append(d.Hosts, member.Host)
	}
	for _, doubt := range ch.joined {
		d.Hosts = append(d.Hosts, doubt.Name)
	}
	slices.Sort(d.Hosts)
	d.Hosts = slices.Compact(d.Hosts)
	if d.Next = strings.Join(ch.obstacles, ". "); d.Next == "" {
		d.Next = fmt.Sprintf("Apply the latest manifests of the cluster and its Apps, then run `muster restore accept cluster %s -n %s`", ch.cluster.Name, ch.cluster.Namespace)
	}
	return d
}
