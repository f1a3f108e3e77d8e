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

// A node's turn to restart its kubelet lasts from minTurn, in which a check is sure to fall, to maxTurn.
const minTurn, maxTurn = 4 * time.Second, 10 * time.Second

// KubeletMustRestart reports whether to restart the kubelet now. It shows a renewed certificate only to clients that ask
// for it by name, and API servers dial its address. Only one goroutine may call it.
func (k *Keeper) KubeletMustRestart(ctx context.Context) bool {
	wanted := k.filesOf(protocol.KubeletServing).read()
	if wanted == nil || wanted.Equal(k.kubeletShows) {
		return false
	}
	k.kubeletShows = k.greetKubelet(ctx)
	return k.kubeletShows != nil && !wanted.Equal(k.kubeletShows) && isTurn(k.node, k.kubeletShows, time.Now())
}

// isTurn has a cluster's nodes take turns by the clock, with or without a manager. Their certificates fall due together,
// and a kubelet that starts counts its pods as not ready until it has probed them.
func isTurn(node *protocol.Node, shown *x509.Certificate, now time.Time) bool {
	spare, nodes := node.Trust.Lifetime/6, max(len(node.Peers), 1)
	turn := min(spare/time.Duration(nodes), maxTurn)
	if turn < minTurn || shown.NotAfter.Sub(now) < min(spare, 24*time.Hour) {
		return true
	}
	own := slices.IndexFunc(node.Peers, func(p protocol.Peer) bool { return p.Name == node.Self.Name })
	return int(now.UnixNano()/int64(turn)%int64(nodes)) == max(own, 0)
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
