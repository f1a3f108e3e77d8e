package node

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// step returns nil when a duty is met. It may do what it takes to meet it.
type step func(context.Context, *task) error

// duty is one thing that a host keeps true.
type duty struct {
	// step is what the host reports while the duty is not met. name is what others wait for it by; by default the step.
	step, name string
	// on picks the hosts that have it; by default all that do not stand by.
	on    func(*protocol.Node) bool
	reads parts
	// after names the duties that must be met before this one begins, or takes up a change. Once begun, it goes on even if they fail.
	after []string
	do    step
	// every is the time between attempts while the duty is met, and once means never again.
	every time.Duration
	once  bool
	// lasting duties are met for as long as their attempt goes on.
	lasting bool
	// patient duties wait for something, and so are expected to fail for a while.
	patient bool
	program *program

	index    int
	waitsFor []int
}

func (d *duty) appliesTo(plan *protocol.Node) bool {
	return !plan.Standby && (plan.Halt != 0) == (d.step == halting) && (d.on == nil || d.on(plan))
}

// The duties that others wait for.
const (
	rebooting         = "rebooting"
	installing        = "finding its programs"
	certifying        = "getting certificates"
	stopping          = "stopping programs"
	restoring         = "restoring etcd"
	configuring       = "writing its configuration"
	settingUpNetwork  = "setting up the network"
	importingImages   = "importing images"
	awaitingAPI       = "waiting for the control plane"
	awaitingNode      = "waiting for its Node"
	awaitingFirstEtcd = "waiting for the first etcd"
)

// fetchIndex is that of the one duty which follows the newest plan, and not the one in force.
const fetchIndex = 0

var (
	// beforePrograms is what every program waits for.
	beforePrograms = []string{rebooting, installing, certifying, stopping, configuring}

	allDuties   []*duty
	ownPrograms []string
)

// otherDuties are all but the programs'.
func otherDuties() []*duty {
	const certificates = self | network | trust | keys
	isSteward := func(n *protocol.Node) bool { return n.Steward != nil }
	return []*duty{
		{step: protocol.StepFetchingRelease, reads: release, do: fetchRelease, once: true},
		{step: rebooting, on: func(n *protocol.Node) bool { return n.Reboot != 0 }, reads: reboot | self | planePeers, do: rebootOnce, once: true},
		{step: halting, reads: reboot | self | planePeers, do: haltHost, once: true},
		{step: installing, reads: network | release | options | etcdData, after: []string{rebooting}, do: install, once: true},
		{step: certifying, reads: certificates, do: obtainCertificates, once: true},
		{step: stopping, reads: self | network | etcdData | front, do: stopOthers, once: true},
		{
			step: restoring, on: func(n *protocol.Node) bool { return runsEtcd(n) && n.ControlPlane.Etcd.Restore != nil },
			reads: self | etcdData, after: []string{installing}, do: restoreEtcd, once: true,
		},
		{
			step: configuring, reads: settings | trust | etcdData | front, after: []string{installing, certifying, stopping, restoring},
			do: writeConfiguration, once: true,
		},
		{
			step: settingUpNetwork, reads: self | peers | network | front, after: []string{installing},
			do: func(_ context.Context, t *task) error { return t.os.SetUpNetwork(t.config.Node) },
		},
		{step: "watching the network", reads: self, do: watchNetwork, lasting: true},
		{
			step: importingImages, on: isNode, reads: settings, after: []string{"containerd"}, every: time.Minute,
			do: func(ctx context.Context, t *task) error { return t.os.ImportImages(ctx) },
		},
		{step: "sharing containerd with add-ons", on: isNode, reads: settings, after: []string{"containerd"}, do: shareRuntime},
		{step: awaitingAPI, after: []string{"balancer"}, do: awaitAPI, once: true, patient: true},
		{step: awaitingNode, on: isNode, after: []string{"balancer"}, do: awaitNode, once: true, patient: true},
		{step: awaitingFirstEtcd, on: runsEtcd, reads: self | etcdMembership | planePeers, after: []string{configuring}, do: awaitFirstEtcd, once: true},
		{step: protocol.StepCheckingEtcdData, on: runsEtcd, reads: self | etcdMembership | planePeers, after: []string{configuring}, do: checkEtcdData},
		{step: "watching etcd's disk", on: func(n *protocol.Node) bool { return n.ControlPlane != nil }, reads: etcdData, do: watchEtcdDisk, lasting: true},
		{step: "watching etcd", on: servesAPI, after: []string{configuring}, do: endAPIWithoutEtcd},
		{step: "renewing certificates", reads: certificates, after: []string{certifying, configuring}, do: renewCertificates},
		{
			step: "confirming certificates", reads: certificates, after: []string{certifying, configuring}, lasting: true,
			do: func(ctx context.Context, t *task) error { return t.keeper().Run(ctx, t.report.Certificates) },
		},
		{
			step: "looking after volumes", on: isNode, reads: ca, after: []string{configuring}, lasting: true,
			do: func(ctx context.Context, t *task) error { return t.os.KeepVolumes(ctx, t.config, t.report.Directories) },
		},
		{step: "fetching add-ons", on: func(n *protocol.Node) bool { return len(n.AddOns) > 0 }, reads: addOns, after: []string{"kubelet"}, do: fetchAddOns, lasting: true},
		{step: "watching BGP", on: func(n *protocol.Node) bool { return len(n.Announce.Routers) > 0 }, reads: announce, after: []string{"announcer"}, do: reportSessions},
		{step: "working as the steward", on: isSteward, reads: network | ca | etcdData, after: []string{configuring}, do: beSteward, lasting: true},
		{
			step: "rewriting Secrets", on: mustRewrite, reads: rewrite | self | planePeers | network | ca | keys | etcdData, after: []string{configuring},
			do: rewriteSecrets, lasting: true,
		},
	}
}

// init makes one list of both tables, in which each duty follows those that it waits for.
func init() {
	others := otherDuties()
	var ofPrograms []*duty
	for _, p := range programs {
		after := slices.Concat(beforePrograms, p.after)
		if p.own {
			ownPrograms = append(ownPrograms, p.name)
		}
		if p.follows != nil {
			d := &duty{step: "configuring " + p.name, on: p.on, reads: self | peers | network | ca | front | p.reads, after: []string{configuring}, every: time.Minute}
			d.do = func(_ context.Context, t *task) error {
				return t.os.Configure(p.file(t.config.Host), p.follows(t.config))
			}
			others, after = append(others, d), append(after, d.step)
		}
		ofPrograms = append(ofPrograms, &duty{
			step: "starting " + p.name, name: p.name, on: p.on, reads: settings | p.reads, after: after, do: supervise, patient: true, program: p,
		})
	}
	all := slices.Concat(others[:1], ofPrograms, others[1:])
	var add func(d *duty) int
	add = func(d *duty) int {
		if !slices.Contains(allDuties, d) {
			for _, name := range d.after {
				d.waitsFor = append(d.waitsFor, add(all[slices.IndexFunc(all, func(o *duty) bool { return o.name == name || o.step == name })]))
			}
			d.index, allDuties = len(allDuties), append(allDuties, d)
		}
		return d.index
	}
	for _, d := range all {
		add(d)
	}
}

func (p *program) file(host kubeconf.Host) string { return host.Conf(p.name + ".json") }

// wanted returns the programs that the plan in force has the host run.
func (t *task) wanted() (wanted []*program, plan *protocol.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, other := range t.tasks {
		if other != nil && other.duty.program != nil {
			wanted = append(wanted, other.duty.program)
		}
	}
	return wanted, t.plan
}

// stopOthers stops the programs that the host is not to run. The file that one follows goes last: while that is there, something may be left.
func stopOthers(ctx context.Context, t *task) error {
	wanted, _ := t.wanted()
	for _, p := range slices.Backward(programs) {
		if slices.Contains(wanted, p) {
			continue
		}
		if err := t.os.Stop(ctx, p.name); err != nil {
			return err
		}
		if p.follows == nil || !t.os.Exists(p.file(t.config.Host)) {
			continue
		}
		if p.undo != nil {
			if err := p.undo(t.os, t.config.Host); err != nil {
				return err
			}
		}
		if err := t.os.Erase(p.file(t.config.Host)); err != nil {
			return err
		}
	}
	return nil
}

// writeConfiguration writes the shared files and the tenant's, and removes those of earlier options.
func writeConfiguration(ctx context.Context, t *task) error {
	wanted, plan := t.wanted()
	if ctx.Err() != nil {
		// A Runner that has stopped wants no programs, and their files must stay all the same.
		return ctx.Err()
	}
	return t.os.Render(func() map[string][]byte {
		files, whole := t.config.SharedFiles(), kubeconf.Config{Host: t.config.Host, Node: plan}
		for _, p := range wanted {
			maps.Copy(files, whole.WithOptions(p.command(whole)).Files)
		}
		return files
	}, t.config.OptionDirs()...)
}

func obtainCertificates(ctx context.Context, t *task) error {
	keeper := t.os.Certificates(t.config, t.manager)
	if err := keeper.Obtain(ctx); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.certificates = keeper
	return nil
}

func (r *Runner) keeper() hostos.Certificates {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.certificates
}

func renewCertificates(ctx context.Context, t *task) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	t.every = t.keeper().Interval()
	return t.keeper().Renew(ctx)
}

var localAPI = "https://" + kubeconf.LocalAPI.String()

func awaitAPI(ctx context.Context, t *task) error {
	return t.os.Probe(ctx, t.config, hostos.Probe{Of: hostos.OfAPI, URL: localAPI + "/readyz"})
}

// awaitNode holds back a new kubelet until the steward has made its Node: one that starts earlier backs off for up to
// twenty seconds. Later starts do not wait, so that a rebooted host needs no steward.
func awaitNode(ctx context.Context, t *task) error {
	marker, name := t.config.Conf("registered"), t.config.Node.Self.Name
	if t.os.Exists(marker) {
		return nil
	}
	if err := t.os.Probe(ctx, t.config, hostos.Probe{Of: hostos.OfNode, URL: localAPI + "/api/v1/nodes/" + name}); err != nil {
		return err
	}
	return t.os.Write(marker, []byte(name+"\n"))
}

// rebootPending is on a file system that a boot empties.
const rebootPending = kubeconf.RunDir + "/rebooting"

// rebootOnce returns nil only once the host has booted since it first saw the plan's number.
func rebootOnce(ctx context.Context, t *task) error {
	number, begun := strconv.Itoa(t.config.Node.Reboot)+"\n", t.config.Conf("reboot")
	if string(t.os.Read(begun)) == number && !t.os.Exists(rebootPending) {
		return nil
	}
	t.announce()
	if err := prepareEtcdStop(ctx, t); err != nil {
		return err
	}
	// In this order, a crash in between cannot pass for a reboot.
	for _, path := range []string{rebootPending, begun} {
		if err := t.os.Write(path, []byte(number)); err != nil {
			return err
		}
	}
	if err := t.halt(ctx, "etcd"); err != nil {
		return err
	}
	return t.os.Reboot(ctx)
}

// restoreEtcd rebuilds the member's data, unless that has been done.
func restoreEtcd(ctx context.Context, t *task) error {
	membership := t.config.Node.ControlPlane.Etcd
	if t.os.Exists(t.config.EtcdData(membership.Data)) {
		return nil
	}
	t.announce()
	if digest := membership.Restore.Digest; digest != "" {
		if err := fetchSnapshot(ctx, t, digest); err != nil {
			return fmt.Errorf("fetching the snapshot: %w", err)
		}
	}
	if err := t.halt(ctx, "etcd"); err != nil {
		return err
	}
	return t.os.RestoreEtcd(t.config)
}

func fetchSnapshot(ctx context.Context, t *task, digest string) error {
	ctx, stall := blob.WatchStall(ctx)
	defer stall.Stop()
	// The manager may first have to copy the file from another.
	stall.Allow(10 * blob.StallTimeout)
	return t.os.KeepSnapshot(digest, func() (io.Reader, error) {
		content, err := t.manager.Fetch(ctx, digest)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = content.Close() })
		return blob.Verified(stall.Reader(content), digest), nil
	})
}
