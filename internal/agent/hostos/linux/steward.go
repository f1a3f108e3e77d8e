//go:build linux

package linux

import (
	"cmp"
	"context"
	"crypto/tls"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/muster/muster/internal/agent/steward"
	"github.com/muster/muster/internal/agent/steward/etcd"
	"github.com/muster/muster/internal/protocol"
)

// steward does the cluster's inside work until ctx ends.
func (r *run) steward(ctx context.Context) {
	orders := r.node.Steward.Orders
	both := &clusterReports{send: r.report.Cluster, rewrite: rewriting{due: orders.Restored || orders.Rewrite != protocol.Rewrite{}}}
	var running sync.WaitGroup
	defer running.Wait()
	if both.rewrite.due {
		running.Go(func() { r.rewriteSecrets(ctx, both) })
	}
	running.Go(func() {
		r.insist(ctx, "starting the steward", func() error {
			return steward.Run(ctx, r.config.Kubeconfig(protocol.StewardClient), r.node, both.setAPI)
		})
	})
	r.insist(ctx, "starting the steward", func() error {
		security, err := r.etcdTLS()
		if err != nil {
			return err
		}
		return etcd.Run(ctx, etcd.Config{Node: r.node, TLS: security, Send: r.manager.SendSnapshot, Report: both.setEtcd})
	})
}

// rewriteSecrets rids the Secrets of the keys that a rotation replaces, or that a snapshot has brought along.
func (r *run) rewriteSecrets(ctx context.Context, reports *clusterReports) {
	for began := time.Now(); ctx.Err() == nil; sleep(ctx, time.Second) {
		hasPods, err := steward.RenewTokens(ctx, r.config.Kubeconfig(protocol.StewardClient), r.node)
		if err == nil {
			err = r.reencrypt(ctx)
		}
		if err == nil {
			reports.change(func() { reports.rewrite = rewriting{done: r.node.Steward.Orders.Rewrite, hasPods: hasPods} })
			return
		}
		if time.Since(began) > patience && ctx.Err() == nil {
			reports.change(func() { reports.rewrite.problem = "rewriting Secrets: " + err.Error() })
		}
	}
}

func (r *run) reencrypt(ctx context.Context) error {
	if len(r.node.ControlPlane.OtherEncryptionKeys) == 0 {
		return nil
	}
	security, err := r.etcdTLS()
	if err != nil {
		return err
	}
	return etcd.RewriteSecrets(ctx, etcd.Config{Node: r.node, TLS: security})
}

func (r *run) etcdTLS() (*tls.Config, error) {
	return transport.TLSInfo{
		TrustedCAFile: r.config.EtcdAuthority(), CertFile: r.config.Certificate(protocol.APIServerEtcdClient), KeyFile: r.config.Key(protocol.APIServerEtcdClient),
	}.ClientConfig()
}

// clusterReports says nothing until both the API and etcd have been looked at.
type clusterReports struct {
	mu      sync.Mutex
	api     *protocol.ClusterReport
	etcd    *protocol.EtcdReport
	rewrite rewriting
	send    func(protocol.ClusterReport)
}

// rewriting is how far rewriteSecrets has come.
type rewriting struct {
	due     bool
	problem string
	done    protocol.Rewrite
	hasPods bool
}

func (c *clusterReports) setAPI(report protocol.ClusterReport) { c.change(func() { c.api = &report }) }

func (c *clusterReports) setEtcd(report protocol.EtcdReport) { c.change(func() { c.etcd = &report }) }

func (c *clusterReports) change(set func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if set(); c.api != nil && c.etcd != nil {
		report := *c.api
		report.Etcd = new(*c.etcd)
		report.Etcd.Rewritten, report.Etcd.HasPods = c.rewrite.done, c.rewrite.hasPods
		report.Settled, report.Problem = report.Settled && !c.rewrite.due, cmp.Or(report.Problem, c.rewrite.problem)
		c.send(report)
	}
}
