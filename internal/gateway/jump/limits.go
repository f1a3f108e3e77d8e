package jump

import (
	"net"
	"net/netip"
	"sync"
	"time"
)

// limits bound what clients can make a jump host hold.
type limits struct {
	// total is the most handshakes, the most logins and the most channels, each counted over all clients.
	total                                               int
	handshakesPerSource, loginsPerKey, channelsPerLogin int
	// patience is how long a client may take to log in, to name its command, or to answer a keepalive.
	patience time.Duration
}

var standardLimits = limits{total: 256, handshakesPerSource: 32, loginsPerKey: 128, channelsPerLogin: 32, patience: 30 * time.Second}

// quota counts something in all, and for each holder.
type quota struct {
	total, each int

	mu    sync.Mutex
	taken int
	held  map[string]int
}

func newQuota(total, each int) *quota {
	return &quota{total: total, each: each, held: map[string]int{}}
}

func (q *quota) take(holder string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.taken >= q.total || q.held[holder] >= q.each {
		return false
	}
	q.taken++
	q.held[holder]++
	return true
}

func (q *quota) release(holder string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.taken--
	if q.held[holder]--; q.held[holder] == 0 {
		delete(q.held, holder)
	}
}

// sourceOf counts a whole IPv6 /64 as one client, since one client can use all of it.
func sourceOf(conn net.Conn) string {
	remote, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
	if address := remote.Addr(); address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return remote.Addr().String()
}
