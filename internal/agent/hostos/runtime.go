package hostos

import (
	"context"

	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// Runtime is what it takes to change a host's containerd, and to let add-ons find it.
type Runtime interface {
	// StepOf returns what installing a plan would do to a program's version. It is nil if the file stays, or the host has none yet.
	StepOf(ctx context.Context, node *protocol.Node, program string) (*Step, error)
	// RemovePods has containerd stop every container within its grace period, and remove each pod with its network.
	RemovePods(ctx context.Context) error
	// ShareRuntime puts containerd where add-ons look for it, unless the host has another there.
	ShareRuntime(host kubeconf.Host) error
}

// Step is a change of a program's version, such as from v1.6.20 to v2.3.7. From is empty if the present file does not say.
type Step struct{ From, To string }
