// Package hostos is the boundary between an agent and its host. Package linux is the real thing,
// and package simulated stands in for it in fleet-size runs and fast fault tests.
package hostos

import (
	"context"
	"fmt"
	"io"
	"net/netip"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// OS is all that an agent does to its host. At most one of Cache, Run and Wipe is under way at a time.
type OS interface {
	Hardware() protocol.Hardware
	Facts() api.HostFacts
	// Addresses returns the host's addresses as in protocol.Peer. A valid want must be the main one.
	Addresses(want netip.Addr) ([]netip.Prefix, error)
	Network(ctx context.Context) protocol.HostNetwork
	// Checks looks for what would break a node. On a claimed host, Muster's own programs are no finding.
	Checks(ctx context.Context, claimed bool) []api.HostCheck
	Logs(program string, lines int) (string, error)

	// Cache fetches a Release's files and drops all others.
	Cache(ctx context.Context, release protocol.Release, manager Manager) error
	// Run makes the host match the plan and keeps it so until ctx ends. What it started keeps running,
	// and the next Run adopts it: a changed plan and a restarted agent are the same case.
	Run(ctx context.Context, node *protocol.Node, manager Manager, report Reporter)
	// Wipe stops and removes all that Run put on the host. It succeeds only once nothing is left.
	// Unless node.EraseVolumes is set, a host with local volumes is only stopped, and the error is HoldsData's.
	Wipe(ctx context.Context, node *protocol.Node) error
}

// Manager is what a host may ask of a manager. Any call may fail for as long as the managers are down.
type Manager interface {
	Fetch(ctx context.Context, digest string) (io.ReadCloser, error)
	Snapshots
	Sign(ctx context.Context, request protocol.CertificateRequest) (protocol.Certificates, error)
}

// Reporter takes what Run has to say. Repeating a report costs nothing.
type Reporter interface {
	Progress(api.HostProgress)
	Certificates(api.HostCertificates)
	Cluster(protocol.ClusterReport)
	// Directories is the number of local volumes on the disk.
	Directories(count int32)
}

// HoldsData is why a host with so many local volumes is not wiped.
func HoldsData(host string, directories int32) error {
	return fmt.Errorf("it holds data in /var/lib/muster/volumes that no order has given up (directories: %d). "+
		"Copy what is wanted, and run `muster host erase-volumes %s`", directories, host)
}
