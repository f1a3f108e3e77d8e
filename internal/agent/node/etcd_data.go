package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/kubeconf"
)

// lostData is the error of a member that has served, and has no log any more. etcd would start it empty under its old identity,
// having forgotten its votes and what it has acknowledged. A founder would even found a new cluster.
type lostData struct{ dir string }

func (e lostData) Error() string {
	return fmt.Sprintf("etcd has lost its data in %s, and is not started without it", e.dir)
}

// etcdMarker names the data with which the member has served. It lies beside the agent's saved plan, which would start that member again.
func etcdMarker(host kubeconf.Host) string { return filepath.Join(host.AgentDir(), "etcd-served") }

func (t *task) etcdMark() string {
	return fmt.Sprintln(t.config.Node.Claim, t.config.Node.ControlPlane.Etcd.Data)
}

// markEtcdData sees each answer to etcd's probe.
func markEtcdData(_ context.Context, t *task, answer error) error {
	if answer == nil && !t.seen {
		t.seen = t.os.Write(etcdMarker(t.config.Host), []byte(t.etcdMark())) == nil
	}
	return answer
}

func unmarkEtcdData(os hostos.OS, host kubeconf.Host) error { return os.Erase(etcdMarker(host)) }

// mayStartEtcd lets a member start without data only for the first time. A host that has lost its whole disk learns that from the others.
func mayStartEtcd(ctx context.Context, t *task) error {
	membership := t.config.Node.ControlPlane.Etcd
	dir := t.config.EtcdData(membership.Data)
	if t.os.HasEtcdLog(dir) {
		return nil
	}
	if string(t.os.Read(etcdMarker(t.config.Host))) == t.etcdMark() || !membership.Founding && len(membership.Members) == 1 {
		return lostData{dir}
	}
	// Founders cannot answer each other yet, and etcd exits if they say that it has served.
	if membership.Founding && t.os.Check("etcd").Exits == 0 {
		return nil
	}
	served, err := t.os.EtcdHasServed(ctx, t.config)
	switch {
	case served:
		return lostData{dir}
	case membership.Founding:
		return nil
	}
	return err
}

// checkEtcdData fails for lost data alone, since a manager acts on that.
func checkEtcdData(ctx context.Context, t *task) error {
	if t.os.Check("etcd").Running {
		return nil
	}
	if lost, isLost := errors.AsType[lostData](mayStartEtcd(ctx, t)); isLost {
		return lost
	}
	return nil
}

func watchEtcdDisk(ctx context.Context, t *task) error {
	return t.os.WatchEtcdDisk(ctx, t.config.EtcdData(t.config.Node.ControlPlane.Etcd.Data), t.report.EtcdDisk)
}
