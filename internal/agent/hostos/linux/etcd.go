//go:build linux

package linux

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/agent/steward/etcd"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/durable/etcddata"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// revisionBump keeps a restored etcd's revisions above all that clients have seen, so that every watcher starts afresh.
const revisionBump = 1_000_000_000

// EtcdMayStop implements hostos.OS.
func (h *Host) EtcdMayStop(ctx context.Context, config kubeconf.Config) error {
	security, err := etcdTLS(config)
	if err != nil {
		return err
	}
	return etcd.MayStop(ctx, config.Node, security)
}

// EtcdHasServed implements hostos.OS.
func (h *Host) EtcdHasServed(ctx context.Context, config kubeconf.Config) (bool, error) {
	security, err := etcdTLS(config)
	if err != nil {
		return false, err
	}
	return etcd.HasServed(ctx, config.Node, security)
}

// HasEtcdLog implements hostos.OS.
func (h *Host) HasEtcdLog(dir string) bool {
	entries, err := os.ReadDir(filepath.Join(dir, "member", "wal"))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return filepath.Ext(entry.Name()) == ".wal" })
}

func etcdTLS(config kubeconf.Config) (*tls.Config, error) {
	return transport.TLSInfo{
		TrustedCAFile: config.EtcdCA(), CertFile: config.Certificate(protocol.APIServerEtcdClient), KeyFile: config.Key(protocol.APIServerEtcdClient),
	}.ClientConfig()
}

// DiscardUnfinishedEtcd implements hostos.OS.
func (h *Host) DiscardUnfinishedEtcd(dir string) error { return etcddata.DiscardUnfinished(dir) }

// restoring is where a snapshot waits, and where the data is made from it.
func (h *Host) restoring() blob.Dir { return blob.Dir(filepath.Join(h.Dir(), "restoring")) }

// KeepSnapshot implements hostos.OS.
func (h *Host) KeepSnapshot(digest string, fetch func() (io.Reader, error)) error {
	path, err := h.restoring().Path(digest)
	if err != nil || h.restoring().Has(digest) {
		return err
	}
	packed, err := fetch()
	if err != nil {
		return err
	}
	if err := os.RemoveAll(string(h.restoring())); err != nil {
		return err
	}
	return durable.WriteFrom(path, 0o600, func(w io.Writer) error {
		content, err := gzip.NewReader(packed)
		if err == nil {
			_, err = io.Copy(w, content)
		}
		return err
	})
}

// RestoreEtcd implements hostos.OS.
func (h *Host) RestoreEtcd(config kubeconf.Config) error {
	membership, self := config.Node.ControlPlane.Etcd, config.Node.Self
	made := filepath.Join(string(h.restoring()), "data")
	if err := os.RemoveAll(made); err != nil {
		return err
	}
	source := filepath.Join(config.EtcdData(membership.Restore.Data), "member", "snap", "db")
	if membership.Restore.Digest != "" {
		source, _ = h.restoring().Path(membership.Restore.Digest) // KeepSnapshot has accepted the digest.
	}
	err := snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: source, SkipHashCheck: membership.Restore.Digest == "", OutputDataDir: made,
		Name: self.Name, PeerURLs: []string{kubeconf.EtcdPeerURL(self)}, InitialCluster: self.Name + "=" + kubeconf.EtcdPeerURL(self),
		// A token of its own keeps the members of the old cluster out.
		InitialClusterToken: fmt.Sprint(config.Node.ClusterUID, "-", membership.Data), RevisionBump: revisionBump, MarkCompacted: true,
	})
	if err != nil {
		return fmt.Errorf("etcd cannot be rebuilt from that: %w. Restore from another snapshot or member", err)
	}
	unix.Sync()
	defer unix.Sync()
	if err := os.Rename(made, config.EtcdData(membership.Data)); err != nil {
		return err
	}
	return os.RemoveAll(string(h.restoring()))
}
