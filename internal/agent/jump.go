package agent

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"

	"github.com/muster/muster/internal/protocol"
)

// JumpManager lets the jump host, which is a process of its own, speak to the managers as the host that it runs on.
type JumpManager struct {
	// DataDir is the agent's.
	DataDir string
	Log     *slog.Logger
}

// link reads the agent's files for each request, so that it follows the managers' addresses as the agent does.
func (j JumpManager) link() (*managerLink, error) {
	var id identity
	if err := readStamped(filepath.Join(j.DataDir, IdentityFile), &id); err != nil {
		return nil, err
	}
	return newManagerLink(Config{DataDir: j.DataDir, Log: j.Log, Dial: (&net.Dialer{Timeout: dialTimeout}).DialContext}, &id)
}

// Hosts lists the cluster's hosts.
func (j JumpManager) Hosts(ctx context.Context) ([]protocol.ClusterHost, error) {
	link, err := j.link()
	if err != nil {
		return nil, err
	}
	return exchange[[]protocol.ClusterHost](ctx, link, http.MethodGet, protocol.JumpHostsPath, struct{}{})
}

// Reboot has one of them power-cycled.
func (j JumpManager) Reboot(ctx context.Context, request protocol.Reboot) (protocol.Rebooted, error) {
	link, err := j.link()
	if err != nil {
		return protocol.Rebooted{}, err
	}
	return exchange[protocol.Rebooted](ctx, link, http.MethodPost, protocol.JumpRebootPath, request)
}
