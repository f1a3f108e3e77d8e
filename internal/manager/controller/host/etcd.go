package host

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// describeEtcdDisk takes a nil claim for none. Without a report, what the agent said last stands.
func describeEtcdDisk(view store.View, host *api.Host, claim *record.Claim, report *protocol.Report) {
	switch hasEtcd := claim != nil && claim.IsControlPlane() && record.AwaitsFormat(view, record.RejoinFormat) == nil; {
	case hasEtcd && report == nil:
	case !hasEtcd || report.Claim != claim.UID || report.EtcdDisk == nil:
		meta.RemoveStatusCondition(&host.Status.Conditions, api.HostEtcdDiskHasRoom)
	case report.EtcdDisk.Full:
		setCondition(host, api.HostEtcdDiskHasRoom, false, api.ReasonDiskFull, fmt.Sprintf(
			"the disk under %s on host %s is full. Free some space there, and etcd carries on with its data", report.EtcdDisk.Path, host.Name))
	default:
		setCondition(host, api.HostEtcdDiskHasRoom, false, api.ReasonDiskLow, fmt.Sprintf(
			"the disk under %s on host %s is nearly full. Free as much space there as etcd's file takes, and 300 MiB more", report.EtcdDisk.Path, host.Name))
	}
}
