package simulated

import (
	"maps"
	"slices"

	"github.com/muster/muster/internal/protocol"
)

// etcd is the membership of a simulated cluster's etcd. Unlike the real one, it refuses no change that would cost it its quorum.
type etcd struct {
	// votes has each member, and is false for a learner.
	votes map[string]bool
	// step is that of the newest orders or restore.
	step int
	// served are the members that have run since they were added.
	served map[string]bool
	// full is the alarm NOSPACE, and corrupt the member that the alarm CORRUPT names.
	full    bool
	corrupt string
}

// reach returns a host that can be reached, or nil.
type reach func(host string) *Host

func (e *etcd) start(node *protocol.Node) {
	switch membership := node.ControlPlane.Etcd; {
	case membership.Restore != nil && membership.Data > e.step:
		*e = etcd{votes: map[string]bool{node.Self.Name: true}, step: membership.Data, served: map[string]bool{}}
	case membership.Founding && e.votes == nil:
		e.votes, e.served = map[string]bool{}, map[string]bool{}
		for _, name := range membership.Members {
			e.votes[name] = true
		}
	}
	if _, isMember := e.votes[node.Self.Name]; isMember {
		e.served[node.Self.Name] = true
	}
}

func (r reach) runs(host, program string) bool {
	h := r(host)
	return h != nil && h.runs(program)
}

// margin is by how many the voters that answer outnumber the others.
func (e *etcd) margin(reached reach) (margin int) {
	for host, votes := range e.votes {
		if votes && reached.runs(host, "etcd") {
			margin++
		} else if votes {
			margin--
		}
	}
	return margin
}

func (e *etcd) hasQuorum(reached reach) bool { return e.margin(reached) > 0 }

func (e *etcd) follow(orders protocol.Orders, reached reach) {
	if orders.Paused || orders.Step < e.step || !e.hasQuorum(reached) {
		return
	}
	e.step = orders.Step
	maps.DeleteFunc(e.votes, func(host string, votes bool) bool { return host == orders.Leave || !votes && host != orders.Join })
	maps.DeleteFunc(e.served, func(host string, _ bool) bool { _, isMember := e.votes[host]; return !isMember })
	if !e.votes[e.corrupt] {
		e.corrupt = ""
	}
	e.full = e.full && slices.ContainsFunc(e.voters(), func(host string) bool { return !reached.runs(host, "etcd") || !reached(host).hasLargerQuota() })
	if host := orders.Join; host != "" {
		e.votes[host] = e.votes[host] || orders.Promote && reached.runs(host, "etcd")
	}
}

func (e *etcd) report(reached reach) *protocol.EtcdReport {
	report, led := &protocol.EtcdReport{}, e.hasQuorum(reached)
	for _, host := range slices.Sorted(maps.Keys(e.votes)) {
		member := protocol.EtcdMember{Host: host, Learner: !e.votes[host], Healthy: led && reached.runs(host, "etcd")}
		if !led && reached.runs(host, "etcd") {
			member.Index = 1
		}
		member.Corrupt = led && host == e.corrupt
		report.Members = append(report.Members, member)
	}
	if report.Corrupt = led && e.corrupt != ""; e.full {
		const quota = 2 << 30
		report.Space = &protocol.EtcdSpace{Size: quota, InUse: quota, Quota: quota, Alarm: true}
	}
	return report
}

// Voters returns the hosts that vote in a cluster's etcd, whatever its manager believes.
func (w *World) Voters(clusterUID string) []string {
	w.lock()
	defer w.unlock()
	return w.cluster(clusterUID).etcd.voters()
}

func (e *etcd) voters() (voters []string) {
	for host, votes := range e.votes {
		if votes {
			voters = append(voters, host)
		}
	}
	slices.Sort(voters)
	return voters
}
