package simulated

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/protocol"
)

// etcd is the membership of a simulated cluster's etcd. Unlike the real one, it refuses no change that would cost it its quorum.
type etcd struct {
	// votes has each member, and is false for a learner.
	votes map[string]bool
	// step is that of the newest orders or restore.
	step int
	// rewritten is the last order to rewrite Secrets, of which there are none.
	rewritten protocol.Rewrite
}

// reach returns the plan that a host runs, or nil if it cannot be reached.
type reach func(host string) *protocol.Node

func (e *etcd) start(node *protocol.Node) {
	if node.ControlPlane == nil {
		return
	}
	switch membership := node.ControlPlane.Etcd; {
	case membership.Restore != nil && membership.Data > e.step:
		e.votes, e.step = map[string]bool{node.Self.Name: true}, membership.Data
	case membership.Founding && e.votes == nil:
		e.votes = map[string]bool{}
		for _, name := range membership.Members {
			e.votes[name] = true
		}
	}
}

func (r reach) runsEtcd(host string) bool {
	node := r(host)
	return node != nil && node.ControlPlane != nil && !node.ControlPlane.Etcd.Off
}

func (e *etcd) hasQuorum(reached reach) bool {
	balance := 0
	for host, votes := range e.votes {
		if votes && reached.runsEtcd(host) {
			balance++
		} else if votes {
			balance--
		}
	}
	return balance > 0
}

func (e *etcd) follow(orders protocol.Orders, reached reach) {
	if orders.Paused || orders.Step < e.step || !e.hasQuorum(reached) {
		return
	}
	e.step, e.rewritten = orders.Step, orders.Rewrite
	maps.DeleteFunc(e.votes, func(host string, votes bool) bool { return host == orders.Leave || !votes && host != orders.Join })
	if host := orders.Join; host != "" {
		e.votes[host] = e.votes[host] || orders.Promote && reached.runsEtcd(host)
	}
}

func (e *etcd) report(reached reach) *protocol.EtcdReport {
	report, led := &protocol.EtcdReport{Rewritten: e.rewritten}, e.hasQuorum(reached)
	for _, host := range slices.Sorted(maps.Keys(e.votes)) {
		member := protocol.EtcdMember{Host: host, Learner: !e.votes[host], Healthy: led && reached.runsEtcd(host)}
		if !led && reached.runsEtcd(host) {
			member.Index = 1
		}
		report.Members = append(report.Members, member)
	}
	return report
}

// takeSnapshot uploads a file that holds only the snapshot's name.
func takeSnapshot(_ context.Context, name string, manager hostos.Manager) {
	manager.SendSnapshot(name, func(_ context.Context, to io.Writer) error {
		packed := gzip.NewWriter(to)
		_, err := io.WriteString(packed, name)
		return errors.Join(err, packed.Close())
	})
}
