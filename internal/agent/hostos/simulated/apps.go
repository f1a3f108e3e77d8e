package simulated

import (
	"hash/crc32"
	"net/netip"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// observeApps reports every order as carried out.
func observeApps(node *protocol.Node) []protocol.AppReport {
	var reports []protocol.AppReport
	for _, app := range node.Steward.Apps {
		report := protocol.AppReport{UID: app.UID, Digest: app.Digest, Removed: app.Remove}
		if app.Spec != nil {
			report.Reason, report.ReadyReplicas = api.ReasonReady, app.Spec.ReplicaCount()
			if len(app.Spec.Ports(api.ScopeCluster)) > 0 {
				report.Addresses = []netip.Addr{serviceAddress(node.Network.ServiceCIDRs[0], app.UID)}
			}
		}
		reports = append(reports, report)
	}
	return reports
}

// serviceAddress is the same for one App at every steward. Nothing listens there, so two Apps may share it.
func serviceAddress(services netip.Prefix, uid string) netip.Addr {
	address := services.Addr().Next()
	for range 1 + crc32.ChecksumIEEE([]byte(uid))%200 {
		if services.Contains(address.Next()) {
			address = address.Next()
		}
	}
	return address
}
