package inventory

import (
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
)

// Listener hears what switches say of themselves by LLDP. It sends nothing, and runs nothing between calls: frames wait in small buffers of
// the kernel's. The zero value is ready.
type Listener struct {
	mu sync.Mutex
	// ports are by the index of the link.
	ports map[int]*port
}

type port struct {
	socket int
	cable
}

// Describe sets each card's Neighbor from what has been heard since the first call that named the card. Most switches speak every
// 30 seconds, and only to a link that is up. Without the right to open packet sockets nothing is heard.
func (l *Listener) Describe(nics []api.NIC) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ports := map[int]*port{}
	for i, nic := range nics {
		link, err := net.InterfaceByName(nic.Name)
		if err != nil {
			continue
		}
		p := l.ports[link.Index]
		if delete(l.ports, link.Index); p == nil {
			socket, err := listen(link.Index)
			if err != nil {
				continue
			}
			p = &port{socket: socket}
		}
		p.drain(nics)
		ports[link.Index], nics[i].Neighbor = p, p.neighbor
	}
	for _, gone := range l.ports {
		_ = unix.Close(gone.socket)
	}
	l.ports = ports
}

// Close stops listening.
func (l *Listener) Close() { l.Describe(nil) }

// listen binds to the card itself, so that a bond or a bridge above it changes nothing.
func listen(index int) (int, error) {
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	nearestBridge := unix.PacketMreq{Ifindex: int32(index), Type: unix.PACKET_MR_MULTICAST, Alen: 6, Address: [8]byte{0x01, 0x80, 0xc2, 0, 0, 0x0e}}
	if err := errors.Join(
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUF, 16<<10),
		unix.SetsockoptPacketMreq(socket, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &nearestBridge),
		unix.Bind(socket, &unix.SockaddrLinklayer{Ifindex: index, Protocol: lldpProtocol()}),
	); err != nil {
		_ = unix.Close(socket)
		return 0, err
	}
	return socket, nil
}

// lldpProtocol is in the network's byte order.
func lldpProtocol() uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_LLDP))
}

func (p *port) drain(own []api.NIC) {
	const mostFrames = 64
	frame := make([]byte, 1500)
	for range mostFrames {
		length, from, err := unix.Recvfrom(p.socket, frame, 0)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		sender, _ := from.(*unix.SockaddrLinklayer)
		if err != nil || sender == nil {
			continue
		}
		// The firmware of some cards speaks LLDP too.
		mac := net.HardwareAddr(sender.Addr[:6]).String()
		if heard, ok := parseLLDP(frame[:length]); ok && !slices.ContainsFunc(own, func(nic api.NIC) bool { return nic.MAC == mac }) {
			p.hear(heard, time.Now())
		}
	}
}
