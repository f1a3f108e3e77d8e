// Package pulse finds the nodes that have died or hang, long before Kubernetes does. It pings them, which their kernels answer however
// busy they are, and asks kube-proxy's health port, which a host whose processes hang accepts and leaves unanswered.
package pulse

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

const (
	// A round takes beat, or longer where a host would send or get more than pingsPerSecond. A host is silent after missed rounds in a row.
	// Rounds count, not time, so that a stall of this host's own condemns nobody.
	beat           = 100 * time.Millisecond
	pingsPerSecond = 2000
	missed         = 5
	// A host that returns is on probation for as many rounds as it was away, up to this: after a boot its pods come later than its kernel.
	probation = 100

	healthPort    = 10256
	asksPerSecond = 200
	askEvery      = time.Second
	hangsAfter    = 3 * time.Second
)

// Monitor watches some hosts. It opens no socket until it has any.
type Monitor struct {
	log     *slog.Logger
	changed chan struct{}
	id      int

	mu sync.Mutex
	// sockets are by whether they are for IPv4. One that could not be opened is nil.
	sockets map[bool]*icmp.PacketConn
	hosts   map[netip.Addr]*host
	silent  map[string]bool
	running bool
	// crowd is how many hosts are watched or watch, whichever is more.
	crowd time.Duration
}

type host struct {
	name string
	// answered is set by an answer since the last round, and known by any answer at all.
	answered, known bool
	// away counts the rounds in a row without an answer, and owed those that it must still answer.
	away, owed    int
	asked         time.Time
	asking, hangs bool
}

// NewMonitor returns a Monitor without hosts.
func NewMonitor(log *slog.Logger) *Monitor {
	return &Monitor{log: log, changed: make(chan struct{}, 1), id: rand.N(1 << 16), sockets: map[bool]*icmp.PacketConn{}, hosts: map[netip.Addr]*host{}}
}

// Follow replaces the hosts, which are by name. They are watched until ctx ends. watchers is how many hosts may be watching each.
func (m *Monitor) Follow(ctx context.Context, hosts map[string]netip.Addr, watchers int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.crowd = time.Duration(max(len(hosts), watchers))
	maps.DeleteFunc(m.hosts, func(address netip.Addr, h *host) bool { return hosts[h.name] != address })
	for name, address := range hosts {
		if m.hosts[address] == nil {
			m.hosts[address] = &host{name: name}
		}
		if _, tried := m.sockets[address.Is4()]; !tried {
			m.sockets[address.Is4()] = m.open(ctx, address.Is4())
		}
	}
	if len(hosts) > 0 && !m.running {
		m.running = true
		go m.run(ctx)
	}
}

// Silent returns the names of the hosts that should get no new connections. It must not be changed.
func (m *Monitor) Silent() map[string]bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.silent
}

// Changed has a value after Silent has changed.
func (m *Monitor) Changed() <-chan struct{} { return m.changed }

func (m *Monitor) open(ctx context.Context, is4 bool) *icmp.PacketConn {
	network, protocol := "ip6:ipv6-icmp", ipv6.ICMPTypeEchoReply.Protocol()
	if is4 {
		network, protocol = "ip4:icmp", ipv4.ICMPTypeEchoReply.Protocol()
	}
	socket, err := icmp.ListenPacket(network, "")
	if err != nil {
		m.log.Warn("cannot ping, so a dead node is noticed only when Kubernetes does", "cause", err)
		return nil
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	go m.hear(socket, protocol)
	return socket
}

func (m *Monitor) hear(socket *icmp.PacketConn, protocol int) {
	for packet := make([]byte, 256); ; {
		n, from, err := socket.ReadFrom(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		message, unread := icmp.ParseMessage(protocol, packet[:n])
		sender, isIP := from.(*net.IPAddr)
		if err != nil || unread != nil || !isIP || message.Type != ipv4.ICMPTypeEchoReply && message.Type != ipv6.ICMPTypeEchoReply {
			continue
		}
		address, _ := netip.AddrFromSlice(sender.IP)
		m.mu.Lock()
		if h := m.hosts[address.Unmap()]; h != nil {
			h.answered, h.known = true, true
		}
		m.mu.Unlock()
	}
}

func (m *Monitor) run(ctx context.Context) {
	for sequence := 0; ctx.Err() == nil; sequence++ {
		targets, lasts := m.round(ctx)
		for address, socket := range targets {
			request := icmp.Message{Type: ipv6.ICMPTypeEchoRequest, Body: &icmp.Echo{ID: m.id, Seq: sequence & 0xffff}}
			if address.Is4() {
				request.Type = ipv4.ICMPTypeEcho
			}
			packet, _ := request.Marshal(nil)
			_ = socket.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
			_, _ = socket.WriteTo(packet, &net.IPAddr{IP: address.AsSlice()})
		}
		time.Sleep(lasts)
	}
}

// round judges the last round, and returns whom to ping in the next, and how long that lasts.
func (m *Monitor) round(ctx context.Context) (map[netip.Addr]*icmp.PacketConn, time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	targets, anyKnown := map[netip.Addr]*icmp.PacketConn{}, false
	for address, h := range m.hosts {
		h.note()
		// Pings to a dead host wait in the socket for its neighbour entry, so fewer go there.
		if socket := m.sockets[address.Is4()]; socket != nil && (h.away <= 2*missed || h.away%10 == 0) {
			targets[address] = socket
		}
		if anyKnown = anyKnown || h.known; !h.asking && time.Since(h.asked) > max(askEvery, m.crowd*time.Second/asksPerSecond) {
			h.asking, h.asked = true, time.Now()
			go m.ask(ctx, address, h)
		}
	}
	silent := map[string]bool{}
	for _, h := range m.hosts {
		// Where no host at all answers, a firewall is the likelier cause.
		if h.hangs || anyKnown && h.owed > 0 {
			silent[h.name] = true
		}
	}
	if !maps.Equal(silent, m.silent) {
		m.log.Info("the nodes that get no new connections have changed", "nodes", silent)
		m.silent = silent
		select {
		case m.changed <- struct{}{}:
		default:
		}
	}
	return targets, max(beat, m.crowd*time.Second/pingsPerSecond)
}

func (h *host) note() {
	if h.answered {
		h.answered, h.away, h.owed = false, 0, max(h.owed-1, 0)
	} else if h.away++; h.away >= missed {
		h.owed = min(max(h.owed, h.away), probation)
	}
}

// ask leaves the verdict as it is unless the connection is accepted or refused.
func (m *Monitor) ask(ctx context.Context, address netip.Addr, h *host) {
	dialer := net.Dialer{Timeout: hangsAfter}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(address, healthPort))
	decided := err == nil || errors.Is(err, syscall.ECONNREFUSED)
	if err == nil {
		_ = conn.SetDeadline(time.Now().Add(hangsAfter))
		if _, err = conn.Write([]byte("HEAD /livez HTTP/1.0\r\n\r\n")); err == nil {
			_, err = conn.Read(make([]byte, 512))
		}
		// A reset frees the connection's place in both kernels' tables sooner.
		_ = conn.SetLinger(0)
		_ = conn.Close()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if h.asking = false; decided {
		h.hangs = errors.Is(err, os.ErrDeadlineExceeded)
	}
}
