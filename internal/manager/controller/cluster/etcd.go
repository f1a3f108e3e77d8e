package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/text"
)

// finishRestore waits until the steward has cleared away the Nodes that only the snapshot had.
func (s *survey) finishRestore(next *record.Draft) {
	if s.reportIsCurrent && s.report.Settled {
		next.Restore = nil
	}
}

// quorum counts a cluster whose API answers as having one, whatever a slow probe of its members found.
func (s *survey) quorum() verdict {
	c := s.allocation.Rollout()
	for _, h := range c.Hosts {
		h.Etcd = s.memberOn(h.Name)
	}
	healthy, others := c.Quorum()
	hadOne := meta.FindStatusCondition(s.cluster.Status.Conditions, api.ClusterQuorum)
	switch {
	case s.orders.Restore != nil:
		return verdict{reason: api.ReasonProgressing, message: "restoring etcd on " + s.allocation.Steward}
	case !record.IsConnected(record.Hosts.Get(s.view, s.allocation.Steward)):
		return verdict{reason: api.ReasonHostSilent, unknown: true, message: fmt.Sprintf(
			"no agent of an etcd member answers. If %s will not return, run `muster host replace %s`, likewise for the others, and then "+
				"`muster restore --cluster %s -n %s --snapshot latest`",
			text.List(append(healthy, others...)), cmp.Or(append(slices.Concat(healthy, others), s.allocation.Steward)...), s.cluster.Name, s.cluster.Namespace)}
	case len(others) == 0:
		return verdict{reason: api.ReasonReady, message: "every member of etcd is healthy"}
	case len(healthy) > len(others) || s.report.Serving:
		return verdict{reason: api.ReasonReady, message: "etcd has a majority without " + text.List(others)}
	case hadOne == nil || hadOne.Reason == api.ReasonProgressing:
		return verdict{reason: api.ReasonProgressing, message: "etcd is starting"}
	}
	return verdict{reason: api.ReasonQuorumLost, message: fmt.Sprintf(
		"etcd has no majority. Bring back its hosts (%s). If their data is lost, run `muster restore --cluster %s -n %s --from-member`, "+
			"or with --snapshot latest if no member is left", text.List(s.controlPlanes()), s.cluster.Name, s.cluster.Namespace)}
}
