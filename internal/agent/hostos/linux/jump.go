//go:build linux

package linux

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"time"

	"github.com/muster/muster/internal/gateway/jump"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// jumpDuties wait for nothing else: the jump host is needed most when the cluster is broken.
// Keys are in a file that the program follows, so a change restarts nothing.
func (r *run) jumpDuties() []*duty {
	const name = "jump"
	path, front := r.config.Conf("jump.json"), r.node.Front
	if !front.IsCandidate(r.node.Self.Name) || front.Jump == nil {
		return []*duty{{step: "stopping the jump host", once: true, timeout: time.Minute, check: func(ctx context.Context) error {
			if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			if err := r.programs.Stop(ctx, name); err != nil {
				return err
			}
			return os.Remove(path)
		}}}
	}
	config := jump.Config{Cluster: r.node.Cluster, HostKeySeed: front.Jump.HostKeySeed, AuthorizedKeys: front.Jump.AuthorizedKeys}
	for _, peer := range r.node.Peers {
		config.Hosts = append(config.Hosts, protocol.ClusterHost{Name: peer.Name, Group: peer.Group, Address: peer.Address()})
	}
	configure := &duty{step: "configuring the jump host", every: time.Minute, check: func(context.Context) error { return config.Write(path) }}
	port := ":" + strconv.Itoa(protocol.JumpPort)
	program := kubeconf.Program{Name: name, Args: []string{"program", name, "--listen", port, "--config", path, "--agent-dir", r.DataDir}}
	return []*duty{configure, programDuty(program, listening("tcp", "127.0.0.1"+port), configure)}
}
