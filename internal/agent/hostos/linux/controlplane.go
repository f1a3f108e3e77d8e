//go:build linux

package linux

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/steward/etcd"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/kubeconf"
)

// revisionBump keeps a restored etcd's revisions above all that clients have seen, so that every watcher starts afresh.
const revisionBump = 1_000_000_000

// stopAPI lets the API server finish its requests while its etcd is still there.
func (r *run) stopAPI(ctx context.Context) error {
	return r.stopPrograms(ctx, "kube-scheduler", "kube-controller-manager", "kube-apiserver")
}

// prepareEtcdStop goes before a stop from which the member is to return.
func (r *run) prepareEtcdStop(ctx context.Context) error {
	if !r.programs.Check("etcd").Running {
		return nil
	}
	security, err := r.etcdTLS()
	if err == nil {
		err = etcd.MayStop(ctx, r.node, security)
	}
	if err != nil {
		return err
	}
	return r.stopAPI(ctx)
}

func (r *run) stopControlPlane(ctx context.Context) error {
	if err := r.stopAPI(ctx); err != nil {
		return err
	}
	return r.stopPrograms(ctx, "etcd")
}

func (r *run) stopPrograms(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := r.programs.Stop(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// endAPIWithoutEtcd ends an API server whose etcd has died and stays dead, as on a full disk. Balancers send it no new
// connections, but its clients would keep theirs, and get no answers. Once is enough, since its successor gets no clients.
func (r *run) endAPIWithoutEtcd() check {
	hasEtcd := listening("tcp", kubeconf.EtcdMetricsAddress)
	lastSeen, ended := time.Now(), false
	return func(ctx context.Context) error {
		if hasEtcd(ctx) == nil {
			lastSeen, ended = time.Now(), false
		} else if !ended && time.Since(lastSeen) > tolerance && ctx.Err() == nil {
			ended = true
			r.programs.Crash("kube-apiserver")
		}
		return nil
	}
}

// takeSeat stops what the host's place in etcd does not allow, and rebuilds the data if it is to be restored.
func (r *run) takeSeat(ctx context.Context) error {
	switch plane := r.node.ControlPlane; {
	case plane == nil:
		return nil
	case plane.Etcd.Off:
		return r.stopControlPlane(ctx)
	case plane.Etcd.Restore != nil:
		return r.restoreEtcd(ctx)
	case !r.node.Self.ServesAPI():
		return r.stopAPI(ctx)
	}
	return nil
}

// restoreEtcd makes the data directory in one step. The old one stays until the wipe.
func (r *run) restoreEtcd(ctx context.Context) error {
	membership := r.node.ControlPlane.Etcd
	data, work := r.config.EtcdData(membership.Data), filepath.Join(r.nodeDir(), "restoring")
	if _, err := os.Stat(data); err == nil {
		return nil
	}
	r.report.Progress(api.HostProgress{Step: "restoring etcd", Plan: r.node.Digest})
	// What has been fetched is of use to the next attempt, under this plan or another.
	if err := os.RemoveAll(filepath.Join(work, "data")); err != nil {
		return err
	}
	source := filepath.Join(r.config.EtcdData(membership.Restore.Data), "member", "snap", "db")
	if membership.Restore.Digest != "" {
		var err error
		if source, err = r.unpackSnapshot(ctx, membership.Restore.Digest, blob.Dir(work)); err != nil {
			return fmt.Errorf("fetching the snapshot: %w", err)
		}
	}
	if err := r.stopControlPlane(ctx); err != nil {
		return err
	}
	self := r.node.Self
	err := snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: source, SkipHashCheck: membership.Restore.Digest == "", OutputDataDir: filepath.Join(work, "data"),
		Name: self.Name, PeerURLs: []string{kubeconf.EtcdPeerURL(self)}, InitialCluster: self.Name + "=" + kubeconf.EtcdPeerURL(self),
		// A token of its own keeps the members of the old cluster out.
		InitialClusterToken: fmt.Sprint(r.node.ClusterUID, "-", membership.Data), RevisionBump: revisionBump, MarkCompacted: true,
	})
	if err != nil {
		return fmt.Errorf("etcd cannot be rebuilt from that: %w. Restore from another snapshot or member", err)
	}
	unix.Sync()
	defer unix.Sync()
	if err := os.Rename(filepath.Join(work, "data"), data); err != nil {
		return err
	}
	return os.RemoveAll(work)
}

// unpackSnapshot returns the path of a snapshot as etcd wrote it. It is unpacked as it arrives, into a directory that goes with the wipe.
func (r *run) unpackSnapshot(ctx context.Context, digest string, into blob.Dir) (string, error) {
	path, err := into.Path(digest)
	if err != nil || into.Has(digest) {
		return path, err
	}
	return path, r.manager.FetchSnapshot(ctx, digest, func(packed io.Reader) error {
		if err := os.RemoveAll(string(into)); err != nil {
			return err
		}
		return durable.WriteFrom(path, 0o600, func(w io.Writer) error {
			content, err := gzip.NewReader(packed)
			if err == nil {
				_, err = io.Copy(w, content)
			}
			return err
		})
	})
}
