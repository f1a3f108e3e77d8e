//go:build linux

package linux

import (
	"context"
	"crypto/tls"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/steward"
	"github.com/muster/muster/internal/agent/steward/etcd"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/agent/trust"
	"github.com/muster/muster/internal/agent/volumes"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// Certificates implements hostos.OS.
func (h *Host) Certificates(config kubeconf.Config, manager hostos.Manager) hostos.Certificates {
	return trust.NewKeeper(config, manager)
}

// Rescue is trust.Rescue with this host's files.
func (h *Host) Rescue(ctx context.Context, node *protocol.Node, ttl time.Duration) ([]byte, error) {
	return trust.Rescue(ctx, kubeconf.Config{Node: node, Host: kubeconf.Host{Dir: h.Dir()}}, ttl)
}

// KeepVolumes implements hostos.OS.
func (h *Host) KeepVolumes(ctx context.Context, config kubeconf.Config, report func(int32)) error {
	access, err := trust.LoadKubeconfig(config.Kubeconfig(protocol.Kubelet))
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(access)
	if err != nil {
		return err
	}
	keeper := volumes.Keeper{Client: client, Node: config.Node.Self.Name, HostClaim: config.Node.Claim, Dir: volumes.Dir, Erase: erase, OtherDisks: mountsOfOtherDisks, Report: report, Log: h.Log}
	keeper.Run(ctx)
	return nil
}

// stewardAccess avoids the balancer during a restore: other hosts may still serve the cluster that was given up,
// and the balancer ends no connection to them.
func stewardAccess(config kubeconf.Config) (*rest.Config, error) {
	access, err := trust.LoadKubeconfig(config.Kubeconfig(protocol.StewardClient))
	if err == nil && config.Node.ControlPlane.Etcd.Restore != nil {
		access.Host = config.APIServerURL()
	}
	return access, err
}

// RewriteSecrets implements hostos.OS.
func (h *Host) RewriteSecrets(ctx context.Context, config kubeconf.Config) (hasPods bool, err error) {
	access, err := stewardAccess(config)
	if err != nil {
		return false, err
	}
	hasPods, err = steward.RenewTokens(ctx, access, config.Node)
	if err != nil || len(config.Node.ControlPlane.OtherEncryptionKeys) == 0 {
		return hasPods, err
	}
	security, err := etcdTLS(config)
	if err != nil {
		return false, err
	}
	return hasPods, etcd.RewriteSecrets(ctx, etcd.Config{Node: config.Node, TLS: security})
}

// Steward implements hostos.OS.
func (h *Host) Steward(config kubeconf.Config) (hostos.Steward, error) {
	security, err := etcdTLS(config)
	if err != nil {
		return nil, err
	}
	access, err := stewardAccess(config)
	if err != nil {
		return nil, err
	}
	api, err := steward.New(access)
	dir := config.EtcdData(config.Node.ControlPlane.Etcd.Data)
	return bothStewards{api, security, etcd.NewUpkeep(func() bool { return etcdDisk(dir, nil) != nil })}, err
}

// bothStewards work on the API and on etcd.
type bothStewards struct {
	*steward.Steward
	security *tls.Config
	upkeep   *etcd.Upkeep
}

// Follow says nothing until both have been looked at.
func (b bothStewards) Follow(ctx context.Context, node *protocol.Node, manager hostos.Manager, report func(protocol.ClusterReport)) error {
	var mu sync.Mutex
	var ofAPI *protocol.ClusterReport
	var ofEtcd *protocol.EtcdReport
	note := func(set func()) {
		mu.Lock()
		defer mu.Unlock()
		if set(); ofAPI != nil && ofEtcd != nil {
			ofAPI.Etcd = ofEtcd
			report(*ofAPI)
		}
	}
	return supervisor.Together(ctx, func(ctx context.Context) error {
		return b.Steward.Follow(ctx, node, manager, func(seen protocol.ClusterReport) { note(func() { ofAPI = &seen }) })
	}, func(ctx context.Context) error {
		return etcd.Run(ctx, etcd.Config{
			Node: node, TLS: b.security, Upkeep: b.upkeep, Send: manager.SendSnapshot, Report: func(seen protocol.EtcdReport) { note(func() { ofEtcd = &seen }) },
		})
	})
}
