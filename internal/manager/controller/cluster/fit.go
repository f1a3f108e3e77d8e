package cluster

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/addressing"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/text"
)

// mismatches returns the hosts that a group has and would not choose now, and why it would not choose the first.
func (s *survey) mismatches(group api.WorkerGroup) (hosts []string, why string) {
	if group.Selector == nil && group.Minimum.CPU.IsZero() && group.Minimum.Memory.IsZero() {
		return nil, ""
	}
	mismatch := placement.Mismatch(&group)
	for _, claim := range s.allocation.Claims {
		if claim.Group != group.Name || !claim.IsStaying() || claim.IsKept() {
			continue
		}
		if found := mismatch(record.Hosts.Get(s.view, claim.Host)); found != "" {
			if hosts = append(hosts, claim.Host); why == "" {
				why = found
			}
		}
	}
	return hosts, why
}

// mismatched returns a verdict without a reason if every host is one that its group would choose.
func (s *survey) mismatched() (v verdict) {
	var others []string
	for _, group := range s.cluster.InEffect().Groups() {
		hosts, why := s.mismatches(group)
		if len(hosts) > 0 && v.reason == "" {
			v = verdict{reason: api.ReasonHostsMismatched, message: fmt.Sprintf(
				"group %s keeps %s, which it would not choose now (%s is %.200s). Correct the group or the hosts' labels, or run `muster host replace %[3]s` once a host that fits is free",
				group.Name, text.List(hosts), hosts[0], why)}
		} else {
			others = append(others, hosts...)
		}
	}
	if len(others) > 0 {
		v.message += ". Other groups keep " + text.List(others) + " likewise"
	}
	return v
}

func (s *survey) covered() verdict {
	if message := addressing.Covered(s.view, s.allocation, s.cluster); message != "" {
		return verdict{reason: api.ReasonAddressCovered, message: message}
	}
	return verdict{}
}

// setOrRemove is for a condition that is absent while there is nothing to say.
func (v verdict) setOrRemove(cluster *api.Cluster, kind string) {
	if v.reason == "" {
		meta.RemoveStatusCondition(&cluster.Status.Conditions, kind)
	} else {
		v.set(cluster, kind)
	}
}
