package host

import (
	"net/netip"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// describeNetwork takes what a host finds around it. Each address keeps the clusters of all tenants off a range,
// so once a tenant has been root on the host, what it said before stands until it is cleared.
func describeNetwork(view store.View, host *api.Host, report *protocol.Report) {
	status := &host.Status
	if report == nil || report.Network == nil || status.Claim != nil || record.AwaitsFormat(view, 2) != nil {
		return
	}
	if status.LastServed != nil && status.LastServed.TenantUID != "" {
		return
	}
	status.Network = api.HostNetwork{
		Routers: written(report.Network.Routers), Managers: written(report.Network.Managers),
		Resolvers: written(report.Network.Resolvers), OtherAddresses: written(report.Network.Own),
	}
}

func written(addresses []netip.Addr) (texts []string) {
	for _, address := range addresses {
		texts = append(texts, address.String())
	}
	return texts
}
