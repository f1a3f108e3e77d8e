package hostos

import (
	"context"
	"io"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// Cluster is the work that takes a cluster's keys, its etcd, its API or its containerd.
type Cluster interface {
	Certificates(config kubeconf.Config, manager Manager) Certificates
	ImportImages(ctx context.Context) error
	// KeepVolumes makes and erases the directories of the node's volumes, and reports their number, until ctx ends.
	KeepVolumes(ctx context.Context, config kubeconf.Config, report func(count int32)) error

	// EtcdMayStop returns an error while the host's member is needed for a majority.
	EtcdMayStop(ctx context.Context, config kubeconf.Config) error
	// HasEtcdLog is false only if a data directory plainly has no log. One that cannot be read counts as there.
	HasEtcdLog(dir string) bool
	// EtcdHasServed asks the other members whether the host's has ever served.
	EtcdHasServed(ctx context.Context, config kubeconf.Config) (bool, error)
	// WatchEtcdDisk reports whether the disk under a data directory runs short, until ctx ends.
	WatchEtcdDisk(ctx context.Context, dir string, report func(*protocol.EtcdDisk)) error
	// DiscardUnfinishedEtcd removes what a member's first start has left behind, if it was cut off.
	DiscardUnfinishedEtcd(dir string) error
	// KeepSnapshot unpacks the snapshot that etcd is to be restored from. It calls fetch unless it has done so already.
	KeepSnapshot(digest string, fetch func() (io.Reader, error)) error
	// RestoreEtcd makes the plan's data directory in one step. The old one stays until the wipe.
	RestoreEtcd(config kubeconf.Config) error

	// Steward begins to watch the cluster, and does so until the Steward is closed.
	Steward(config kubeconf.Config) (Steward, error)
	// RewriteSecrets rids the Secrets of the keys that a rotation replaces, or that a snapshot has brought along.
	RewriteSecrets(ctx context.Context, config kubeconf.Config) (hasPods bool, err error)
}

// Steward does a cluster's inside work.
type Steward interface {
	// Follow carries out one plan's orders until ctx ends. Each report has an Etcd.
	Follow(ctx context.Context, node *protocol.Node, manager Manager, report func(protocol.ClusterReport)) error
	Close()
}

// Certificates keeps a node's certificates. The methods are trust.Keeper's.
type Certificates interface {
	Obtain(ctx context.Context) error
	Renew(ctx context.Context) error
	Interval() time.Duration
	Run(ctx context.Context, report func(api.HostCertificates)) error
	KubeletMustRestart(ctx context.Context, peers []protocol.Peer) bool
}
