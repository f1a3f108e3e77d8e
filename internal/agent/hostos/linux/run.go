//go:build linux

package linux

import (
	"context"
	"sync"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/pause"
	"github.com/muster/muster/internal/agent/trust"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/network/dns"
	"github.com/muster/muster/internal/protocol"
)

// run is one call of Host.Run.
type run struct {
	*Host
	config       kubeconf.Config
	node         *protocol.Node
	manager      hostos.Manager
	report       hostos.Reporter
	certificates *trust.Keeper
}

// Run implements hostos.OS.
func (h *Host) Run(ctx context.Context, node *protocol.Node, manager hostos.Manager, report hostos.Reporter) {
	r := &run{Host: h, node: node, manager: manager, report: report, config: kubeconf.Config{Node: node, Host: kubeconf.Host{
		Dir: h.nodeDir(), Systemd: hasSystemd(), Restricted: !mayLowerOOMScores(),
		ResolvConf: dns.ResolvConf(), CNIBinDir: h.cniDir(), PauseImage: pause.Image,
	}}}
	if node.Network.OwnCNI {
		r.config.CNIBinDir = sharedCNIDir
	}

	const fetching = "fetching the release"
	announce := func() { report.Progress(api.HostProgress{Step: fetching, Plan: node.Digest}) }
	if !r.insist(ctx, fetching, func() error { return h.fetch(ctx, node.Release, manager, announce) }) {
		return
	}
	if !r.insist(ctx, "rebooting", func() error { return r.rebootOnce(ctx) }) {
		return
	}
	if node.Standby {
		report.Progress(api.HostProgress{Step: "standing by", Done: true, Plan: node.Digest})
		return
	}
	r.certificates = trust.NewKeeper(r.config, manager)
	var probes *probes
	ready := r.insist(ctx, "finding its programs", func() error { return h.linkPrograms(node) }) &&
		r.insist(ctx, "getting certificates", func() error { return r.certificates.Obtain(ctx) }) &&
		r.insist(ctx, "taking its place in etcd", func() error { return r.takeSeat(ctx) }) &&
		r.insist(ctx, "writing its configuration", func() (err error) {
			if err = writeFiles(r.config.SharedFiles()); err == nil {
				probes, err = newProbes(r.config)
			}
			return err
		})
	if !ready {
		return
	}
	defer probes.close()

	var running sync.WaitGroup
	running.Go(func() { r.certificates.Run(ctx, report.Certificates) })
	if node.Steward != nil {
		running.Go(func() { r.steward(ctx) })
	}
	running.Go(func() { r.insist(ctx, "looking after volumes", func() error { return r.keepVolumes(ctx) }) })
	if duties := r.duties(probes); r.applyOptions(ctx, duties) {
		r.keep(ctx, duties)
	}
	running.Wait()
}

// insist repeats a step until it works or ctx ends. A step that works at once is not reported,
// so an agent that restarts on a healthy node never makes it look unwell.
func (r *run) insist(ctx context.Context, step string, attempt func() error) bool {
	for delay := 200 * time.Millisecond; ; delay = min(2*delay, 5*time.Second) {
		err := attempt()
		if err == nil || ctx.Err() != nil {
			return ctx.Err() == nil
		}
		r.Log.Warn("a step failed and will be tried again", "step", step, "error", err)
		r.report.Progress(api.HostProgress{Step: step, Plan: r.node.Digest, Problem: err.Error()})
		sleep(ctx, delay)
	}
}

func writeFiles(files map[string][]byte) error {
	for path, content := range files {
		if err := durable.Write(path, content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
