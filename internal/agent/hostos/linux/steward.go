//go:build linux

package linux

import (
	"context"
	"crypto/tls"
	"sync"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/muster/muster/internal/agent/steward"
	"github.com/muster/muster/internal/agent/steward/etcd"
	"github.com/muster/muster/internal/protocol"
)

// steward does the cluster's inside work until ctx ends.
func (r *run) steward(ctx context.Context) {
	both := &clusterReports{send: r.report.Cluster}
	var running sync.WaitGroup
	defer running.Wait()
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

func (r *run) etcdTLS() (*tls.Config, error) {
	return transport.TLSInfo{
		TrustedCAFile: r.config.EtcdAuthority(), CertFile: r.config.Certificate(protocol.APIServerEtcdClient), KeyFile: r.config.Key(protocol.APIServerEtcdClient),
	}.ClientConfig()
}

// clusterReports says nothing until both the API and etcd have been looked at.
type clusterReports struct {
	mu   sync.Mutex
	api  *protocol.ClusterReport
	etcd *protocol.EtcdReport
	send func(protocol.ClusterReport)
}

func (c *clusterReports) setAPI(report protocol.ClusterReport) { c.change(func() { c.api = &report }) }

func (c *clusterReports) setEtcd(report protocol.EtcdReport) { c.change(func() { c.etcd = &report }) }

func (c *clusterReports) change(set func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if set(); c.api != nil && c.etcd != nil {
		report := *c.api
		report.Etcd = c.etcd
		c.send(report)
	}
}
