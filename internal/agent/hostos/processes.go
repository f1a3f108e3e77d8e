package hostos

import (
	"context"
	"strings"

	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/kubeconf"
)

// Processes runs programs that outlive the agent, and asks them how they are. The methods that it shares with
// supervisor.Supervisor mean the same.
type Processes interface {
	Check(name string) supervisor.State
	IsOutdated(program Program) bool
	Ensure(ctx context.Context, program Program) supervisor.State
	Stop(ctx context.Context, name string) error
	Kill(ctx context.Context, name string) error
	Logs(name string, lines int) (string, error)
	RemoveUnits(ctx context.Context) error
	// Executable names the file that a program would be started from.
	Executable(name string) string
	// KillPods ends every container, and needs no containerd for that.
	KillPods(ctx context.Context) error
	// Quiesce readies a host whose programs have stopped for a cut of its power: it lets the pods end, and flushes the disks.
	Quiesce(ctx context.Context) error

	// Probe returns nil for a yes.
	Probe(ctx context.Context, config kubeconf.Config, probe Probe) error
	// Watch reports whether the host knows when a process ends or a probe's answer changes, so that it need not be polled.
	// If so, it calls changed from then on, with worse set unless things have only got better.
	Watch(changed func(worse bool)) bool
}

// Program is something to keep running.
type Program struct {
	Name string
	// Render returns the same each time. The first call costs too much to make for each of thousands of simulated hosts.
	Render func() *supervisor.Program
}

// Probe is a question about a program or the cluster.
type Probe struct {
	// Of is a program's name, or one of the subjects below.
	Of string
	// URL must answer with status 200 or, under the schemes tcp and unix, accept a connection. Ask replaces it.
	URL string
	Ask func(context.Context) error
}

// Refusal is an answer to a probe with a status other than 200.
type Refusal struct {
	URL, Status string
	// Failed are the checks that one of Kubernetes' programs names as the cause.
	Failed []string
}

func (r Refusal) Error() string {
	if len(r.Failed) == 0 {
		return r.URL + " answers " + r.Status
	}
	return r.URL + " answers " + r.Status + " for its checks " + strings.Join(r.Failed, ", ")
}

// The subjects of probes that are not about one program's health.
const (
	// OfAPI is whether any of the cluster's API servers is ready.
	OfAPI = "the API"
	// OfNode is whether the host has a Node.
	OfNode = "its Node"
	// OfEtcdPort is whether the host's etcd listens, be it healthy or not.
	OfEtcdPort = "etcd's port"
	// OfEtcdPeer is whether another member answers its peers. It is asked with a certificate from etcd's CA.
	OfEtcdPeer = "an etcd peer"
)
