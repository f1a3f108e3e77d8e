package node

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// rig is a simulated host that notes what is done to it, and its manager.
type rig struct {
	*simulated.Host
	t      *testing.T
	runner *Runner
	// polled hosts are treated as real ones are.
	polled bool
	log    bytes.Buffer

	mu       sync.Mutex
	events   []string
	progress []api.HostProgress
	cluster  protocol.ClusterReport
	// Downloads wait for gate, if there is one, and fail while the managers are down.
	gate chan struct{}
	down bool
	// failing are the probes that fail and the steps that panic.
	failing map[string]error
	// reading is how long it takes to check a Release's file.
	reading time.Duration
}

// onBoth runs a story on a host that is polled, and on one that tells of changes.
func onBoth(t *testing.T, story func(*rig)) {
	for name, polled := range map[string]bool{"polled": true, "telling": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, simulated.NewWorld(), "a")
				r.polled = polled
				story(r)
			})
		})
	}
}

func newRig(t *testing.T, world *simulated.World, name string) *rig {
	r := &rig{Host: world.Host(name, nil), t: t, failing: map[string]error{}}
	t.Cleanup(r.stopAgent)
	return r
}

func peer(name, group string) protocol.Peer {
	address := netip.AddrFrom4([4]byte{10, 0, 0, name[0]})
	return protocol.Peer{Name: name, Group: group, Addresses: []netip.Prefix{netip.PrefixFrom(address, 24)}, PodCIDRs: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/24")}}
}

// planFor returns the plan of host a, which is all of its cluster, with changes.
func planFor(digest, version string, changes ...func(*protocol.Node)) *protocol.Node {
	a := peer("a", api.ControlPlaneGroup)
	n := &protocol.Node{
		Digest: digest, Claim: "a", ClusterUID: "shop", Cluster: "default/shop", Self: a, Peers: []protocol.Peer{a}, Release: protocol.Release{Version: version},
		Network:      protocol.Network{PodCIDRs: a.PodCIDRs, ServiceCIDRs: []netip.Prefix{netip.MustParsePrefix("10.2.0.0/24")}, APIPort: 6443},
		ControlPlane: &protocol.ControlPlane{Etcd: protocol.EtcdMembership{Founding: true, Members: []string{"a"}}},
		Front:        &protocol.Front{Candidates: []protocol.Candidate{{Name: "a"}}, Jump: &protocol.Jump{}},
		Steward:      &protocol.Steward{Inside: protocol.Inside{Hosts: map[string]protocol.HostMarks{"a": {Claim: "a"}, "b": {Claim: "b"}, "c": {Claim: "c"}}}},
	}
	for _, name := range []string{"etcd", "kube-apiserver", "kubelet"} {
		n.Release.Files = append(n.Release.Files, api.ReleaseFile{Name: name, Digest: name + "@" + version})
	}
	for _, change := range changes {
		change(n)
	}
	return n
}

func withWorker(n *protocol.Node) { n.Peers = append(n.Peers, peer("w", "general")) }

// follow gives the agent a plan, and returns what it has done ten seconds later.
func (r *rig) follow(plan *protocol.Node) []string {
	if r.runner == nil {
		r.runner = New(r, r, reporter{r}, slog.New(slog.NewTextHandler(&r.log, nil)))
	}
	r.runner.Follow(plan)
	return r.after(10 * time.Second)
}

func (r *rig) after(d time.Duration) (events []string) {
	time.Sleep(d)
	synctest.Wait()
	r.set(func() { events, r.events = r.events, nil })
	return events
}

func (r *rig) stopAgent() {
	if r.runner != nil {
		r.runner.Stop()
		r.runner = nil
	}
}

func (r *rig) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *rig) note(event string) { r.set(func() { r.events = append(r.events, event) }) }

func (r *rig) failure(of string) (err error) {
	r.set(func() { err = r.failing[of] })
	return err
}

func (r *rig) last() (last api.HostProgress) {
	r.set(func() { last = r.progress[len(r.progress)-1] })
	return last
}

func (r *rig) wantDone(digest string) {
	r.t.Helper()
	if last := r.last(); !last.Done || last.Plan != digest {
		r.t.Fatalf("plan %s is not done: %+v", digest, last)
	}
}

func (r *rig) wantNeverDone(digest string) {
	r.t.Helper()
	r.set(func() {
		if slices.ContainsFunc(r.progress, func(p api.HostProgress) bool { return p.Done && p.Plan == digest }) {
			r.t.Errorf("plan %s was reported as done too early: %+v", digest, r.progress)
		}
	})
}

func (r *rig) want(events []string, exactly ...string) {
	r.t.Helper()
	if !slices.Equal(events, exactly) {
		r.t.Errorf("the host did %q, not %q", events, exactly)
	}
}

func (r *rig) wantInOrder(events []string, some ...string) {
	r.t.Helper()
	r.want(slices.DeleteFunc(slices.Clone(events), func(event string) bool { return !slices.Contains(some, event) }), some...)
}

type reporter struct{ *rig }

func (r reporter) Progress(p api.HostProgress) { r.set(func() { r.progress = append(r.progress, p) }) }

func (r reporter) Cluster(c protocol.ClusterReport) { r.set(func() { r.cluster = c }) }

func (reporter) Certificates(api.HostCertificates) {}

func (reporter) Directories(int32) {}

func (reporter) EtcdDisk(*protocol.EtcdDisk) {}

func (r *rig) Fetch(ctx context.Context, digest string) (io.ReadCloser, error) {
	var gate chan struct{}
	var down bool
	if r.set(func() { gate, down = r.gate, r.down }); down {
		return nil, errors.New("no manager answers")
	}
	if gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
			r.note("cancel " + digest)
			return nil, ctx.Err()
		}
	}
	return io.NopCloser(strings.NewReader("")), nil
}

func (r *rig) SignRequest(context.Context, protocol.ApprovedRequest) (protocol.SignedRequest, error) {
	return protocol.SignedRequest{}, nil
}

func (r *rig) Sign(context.Context, protocol.CertificateRequest) (protocol.Certificates, error) {
	return nil, nil
}

func (r *rig) SendSnapshot(string, func(context.Context, io.Writer) error) string { return "" }

func (r *rig) Watch(changed func(bool)) bool { return !r.polled && r.Host.Watch(changed) }

func (r *rig) HasFile(digest string) bool {
	time.Sleep(r.reading)
	return r.Host.HasFile(digest)
}

func (r *rig) Ensure(ctx context.Context, program hostos.Program) supervisor.State {
	before := r.Check(program.Name)
	state := r.Host.Ensure(ctx, program)
	if state.Running && !before.Running {
		r.note(strings.TrimSpace("start " + program.Name + " " + strings.TrimPrefix(r.Executable(program.Name), program.Name+"@")))
		if slices.Contains(program.Render().Args, "--new=flag") {
			r.note("new flag")
		}
	}
	return state
}

// Stop takes a while, in which nothing may start the program or those that were stopped before it.
func (r *rig) Stop(ctx context.Context, name string) error {
	if r.Check(name).Running {
		r.note("stop " + name)
		defer time.Sleep(time.Second)
	}
	return r.Host.Stop(ctx, name)
}

func (r *rig) Probe(ctx context.Context, config kubeconf.Config, probe hostos.Probe) error {
	return errors.Join(r.failure(probe.Of), r.Host.Probe(ctx, config, probe))
}

func (r *rig) SetUpNetwork(*protocol.Node) error {
	if err := r.failure("network"); err != nil {
		panic(err)
	}
	return nil
}

func (r *rig) Steward(config kubeconf.Config) (hostos.Steward, error) {
	r.note("watch the cluster")
	return r.Host.Steward(config)
}

func (r *rig) Certificates(config kubeconf.Config, manager hostos.Manager) hostos.Certificates {
	r.note("keep certificates")
	return greeter{r.Host.Certificates(config, manager), r}
}

// greeter gets no answer from a kubelet that fails its probe.
type greeter struct {
	hostos.Certificates
	rig *rig
}

func (g greeter) KubeletMustRestart(ctx context.Context, _ []protocol.Peer) bool {
	if g.rig.failure("kubelet") != nil {
		<-ctx.Done()
	}
	return false
}

func (r *rig) KeepVolumes(ctx context.Context, _ kubeconf.Config, _ func(int32)) error {
	r.note("keep volumes")
	return supervisor.Together(ctx, func(ctx context.Context) error {
		if err := r.failure("volumes"); err != nil {
			panic(err)
		}
		<-ctx.Done()
		return nil
	})
}

func (reporter) BGP([]api.BGPSession) {}
