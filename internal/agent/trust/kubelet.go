package trust

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/netip"
	"slices"
	"time"

	"github.com/muster/muster/internal/protocol"
)

// A node's window for restarting its kubelet lasts from minWindow, in which a check is sure to fall, to maxWindow.
const minWindow, maxWindow = 4 * time.Second, 10 * time.Second

// KubeletMustRestart reports whether to restart the kubelet now. It shows a renewed certificate only to clients that ask
// for it by name, and API servers dial its address. Only one goroutine may call it.
func (k *Keeper) KubeletMustRestart(ctx context.Context, peers []protocol.Peer) bool {
	wanted := k.filesOf(protocol.KubeletServing).read()
	if wanted == nil || wanted.Equal(k.kubeletShows) {
		return false
	}
	k.kubeletShows = k.greetKubelet(ctx)
	return k.kubeletShows != nil && !wanted.Equal(k.kubeletShows) && inWindow(k.node, peers, k.kubeletShows, time.Now())
}

// inWindow gives a cluster's nodes one window after another by the clock, with or without a manager. Their certificates fall due together,
// and a kubelet that starts counts its pods as not ready until it has probed them.
func inWindow(node *protocol.Node, peers []protocol.Peer, shown *x509.Certificate, now time.Time) bool {
	spare, nodes := node.Trust.Lifetime/6, max(len(peers), 1)
	window := min(spare/time.Duration(nodes), maxWindow)
	if window < minWindow || shown.NotAfter.Sub(now) < min(spare, 24*time.Hour) {
		return true
	}
	own := slices.IndexFunc(peers, func(p protocol.Peer) bool { return p.Name == node.Self.Name })
	return int(now.UnixNano()/int64(window)%int64(nodes)) == max(own, 0)
}

// greetKubelet returns the certificate that the kubelet shows, or nil. It is only looked at, and may have expired.
func (k *Keeper) greetKubelet(ctx context.Context) *x509.Certificate {
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
	conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(k.node.Self.Address(), protocol.KubeletPort).String())
	if err != nil {
		return nil
	}
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0]
}
