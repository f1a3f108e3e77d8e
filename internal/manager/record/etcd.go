package record

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
)

// RejoinFormat is the format of the store that has a claim's need of fresh etcd data, and the state of a host's etcd disk.
const RejoinFormat = 2

// EtcdHasRun reports whether a cluster's etcd has ever been seen with a majority.
func EtcdHasRun(view store.View, allocation *Allocation) bool {
	seen := Observations.Get(view, allocation.Name)
	return seen != nil && seen.HasRun
}

// MemberOn returns what a report says of a host's member. The report may be nil.
func MemberOn(report *protocol.EtcdReport, host string) rollout.EtcdStatus {
	if report != nil {
		for _, member := range report.Members {
			if member.Host == host {
				return rollout.EtcdStatus{Listed: true, Learner: member.Learner, Healthy: member.Healthy, Corrupt: member.Corrupt}
			}
		}
	}
	return rollout.EtcdStatus{}
}

// HasLostEtcdData reports whether a host's agent last said so. A nil host has not.
func HasLostEtcdData(host *api.Host) bool { return failsAt(host, protocol.StepCheckingEtcdData) }

// HasLostAddress reports whether a host's agent answers, and lacks the address of its claim.
func HasLostAddress(host *api.Host) bool {
	return IsConnected(host) && failsAt(host, protocol.StepAwaitingAddress)
}

func failsAt(host *api.Host, step string) bool {
	return host != nil && host.Status.Progress != nil && host.Status.Progress.Step == step && host.Status.Progress.Problem != ""
}

// EtcdDiskShortage returns the condition of a host whose etcd runs short of disk, or nil.
func EtcdDiskShortage(host *api.Host) *metav1.Condition {
	if host == nil {
		return nil
	}
	return meta.FindStatusCondition(host.Status.Conditions, api.HostEtcdDiskHasRoom)
}
