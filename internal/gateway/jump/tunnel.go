package jump

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	sshPort     = 22
	dialTimeout = 10 * time.Second
)

// tunnel serves `ssh -J`. The name is only looked up in the settings, never in DNS.
func (l *login) tunnel(ctx context.Context, request ssh.NewChannel) {
	var to struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	malformed := ssh.Unmarshal(request.ExtraData(), &to)
	now := l.current.Load()
	address := now.addressOf(to.Host)
	if malformed != nil || !address.IsValid() || to.Port != sshPort {
		_ = request.Reject(ssh.Prohibited, fmt.Sprintf(
			"this jump host leads only to port %d of the nodes and gateways of %s, by name; `host list` shows them", sshPort, now.Cluster))
		return
	}
	// A host that leaves the cluster may be another tenant's next.
	ctx, end := l.while(ctx, func(now *settings) bool { return now.addressOf(to.Host) == address })
	defer end()
	host, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", netip.AddrPortFrom(address, sshPort).String())
	if err != nil {
		_ = request.Reject(ssh.ConnectionFailed, fmt.Sprintf("host %s: %v; is it up, and does it run an SSH server?", to.Host, err))
		return
	}
	defer host.Close()
	client, requests, err := request.Accept()
	if err != nil {
		return
	}
	l.log.Info("jumping", "to", to.Host)
	context.AfterFunc(ctx, func() { _, _ = host.Close(), client.Close() })
	var running sync.WaitGroup
	running.Go(func() {
		_, _ = io.Copy(host, client)
		_ = host.(*net.TCPConn).CloseWrite()
	})
	running.Go(func() {
		ssh.DiscardRequests(requests)
		end()
	})
	_, _ = io.Copy(client, host)
	end()
	running.Wait()
}
