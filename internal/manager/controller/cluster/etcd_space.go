package cluster

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

func (s *survey) describeRoom() {
	if room := s.room(); room.reason == "" {
		meta.RemoveStatusCondition(&s.cluster.Status.Conditions, api.ClusterEtcdHasRoom)
	} else {
		room.set(s.cluster, api.ClusterEtcdHasRoom)
	}
}

func (s *survey) etcdIsFull() bool { return s.etcd().Space != nil && s.etcd().Space.Alarm }

// room judges etcd's quota and its disks. It is zero while nothing is known of either.
func (s *survey) room() verdict {
	space, full, low := s.etcd().Space, s.diskShortage(api.ReasonDiskFull), s.diskShortage(api.ReasonDiskLow)
	switch {
	case full.reason != "":
		return full
	case s.etcdIsFull():
		return s.explainSpace(api.ReasonEtcdFull, "etcd is full, and takes only reads and deletions")
	case space != nil && space.Share() >= protocol.EtcdWarningShare:
		return s.explainSpace(api.ReasonEtcdFillingUp, "etcd is filling up, and takes no more writes at its quota")
	case low.reason != "" || space == nil:
		return low
	case space.Quota == 0:
		return verdict{reason: api.ReasonReady, message: "etcd has no quota"}
	}
	return verdict{reason: api.ReasonReady, message: fmt.Sprintf("etcd takes less than %.0f%% of its quota of %s", 100*protocol.EtcdWarningShare, mebibytes(space.Quota))}
}

func (s *survey) explainSpace(reason, opening string) verdict {
	space := s.etcd().Space
	doing := "Muster then compacts and defragments it"
	switch {
	case space.Defragmenting != "":
		doing = "Muster is defragmenting the member on " + space.Defragmenting
	case space.Obstacle != "":
		doing = "Muster cannot make room now: " + space.Obstacle
	case space.Alarm:
		doing += ", and clears the alarm"
	}
	return verdict{reason: reason, message: fmt.Sprintf(
		"%s: its file has %s of %s, with %s in use. Delete objects from the cluster, or raise quota-backend-bytes in spec.extraArgs.etcd, up to 8589934592. %s",
		opening, mebibytes(space.Size), mebibytes(space.Quota), mebibytes(space.InUse), doing)}
}

// diskShortage returns that of the first member with this reason, or zero.
func (s *survey) diskShortage(reason string) verdict {
	for _, claim := range s.allocation.Claims {
		if !claim.IsControlPlane() || claim.IsKept() && !claim.EtcdPhase().RunsEtcd() {
			continue
		}
		if short := record.EtcdDiskShortage(record.Hosts.Get(s.view, claim.Host)); short != nil && short.Reason == reason {
			return verdict{reason: reason, message: short.Message}
		}
	}
	return verdict{}
}

func mebibytes(size int64) string { return fmt.Sprintf("%d MiB", (size+1<<19)>>20) }
