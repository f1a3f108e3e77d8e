package node

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// headStart is the longest that the founders of a cluster wait for the first of them. Waiting only saves time, so it never fails.
const headStart = 2 * time.Second

// awaitFirstEtcd keeps founders from waiting for each other. Before it serves, a new member asks the others whether it has run before,
// in the order of their URLs, and waits a second for each that listens but is doing the same.
func awaitFirstEtcd(ctx context.Context, t *task) error {
	plan := t.config.Node
	founders := slices.DeleteFunc(slices.Clone(plan.Peers), func(p protocol.Peer) bool { return !slices.Contains(plan.ControlPlane.Etcd.Members, p.Name) })
	if !plan.ControlPlane.Etcd.Founding || len(founders) < 2 || t.os.Check("etcd").Running {
		return nil
	}
	first := slices.MinFunc(founders, func(a, b protocol.Peer) int { return strings.Compare(kubeconf.EtcdPeerURL(a), kubeconf.EtcdPeerURL(b)) })
	if first.Name != plan.Self.Name {
		_ = wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, headStart, true, func(ctx context.Context) (bool, error) {
			return t.os.Probe(ctx, t.config, hostos.Probe{Of: hostos.OfEtcdPeer, URL: kubeconf.EtcdPeerURL(first) + "/members"}) == nil, nil
		})
	}
	return nil
}
