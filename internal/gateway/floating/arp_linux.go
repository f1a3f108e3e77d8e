package floating

import (
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	arpRequest = 1
	arpReply   = 2
)

var (
	// arpHeader says Ethernet and IPv4, and the lengths of their addresses.
	arpHeader = []byte{0, 1, 8, 0, 6, 4}
	broadcast = [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	// arpProtocol is in network byte order.
	arpProtocol = binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP))
)

// arp is an IPv4 segment.
type arp struct {
	socket *os.File
	link   *net.Interface
	own    netip.Addr
	// answered has the hardware address of each neighbour that answered its last question, which spares the segment a broadcast.
	mu       sync.Mutex
	answered map[netip.Addr][8]byte
}

func openARP(link *net.Interface, own netip.Addr) (segment, error) {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: arpProtocol, Ifindex: link.Index}); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return &arp{socket: os.NewFile(uintptr(fd), "arp"), link: link, own: own, answered: map[netip.Addr][8]byte{}}, nil
}

func (a *arp) Close() error { return a.socket.Close() }

// announce sends both forms, since some neighbours heed only one.
func (a *arp) announce(address netip.Addr) {
	a.send(broadcast, arpRequest, address, make([]byte, 6), address)
	a.send(broadcast, arpReply, address, a.link.HardwareAddr, address)
}

func (a *arp) ask(neighbour netip.Addr) {
	a.mu.Lock()
	to, known := a.answered[neighbour]
	delete(a.answered, neighbour)
	a.mu.Unlock()
	if !known {
		to = broadcast
	}
	a.send(to, arpRequest, a.own, make([]byte, 6), neighbour)
}

func (a *arp) send(to [8]byte, operation byte, sender netip.Addr, targetHardware []byte, target netip.Addr) {
	packet := slices.Concat(arpHeader, []byte{0, operation}, a.link.HardwareAddr, sender.AsSlice(), targetHardware, target.AsSlice())
	if raw, err := a.socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.Sendto(int(fd), packet, 0, &unix.SockaddrLinklayer{Protocol: arpProtocol, Ifindex: a.link.Index, Halen: 6, Addr: to})
		})
	}
}

func (a *arp) answer() (netip.Addr, error) {
	for packet := make([]byte, 28); ; {
		n, err := a.socket.Read(packet)
		if err != nil {
			return netip.Addr{}, err
		}
		if n < len(packet) || !slices.Equal(packet[:6], arpHeader) || packet[7] != arpReply || [4]byte(packet[24:]) != a.own.As4() {
			continue
		}
		neighbour := netip.AddrFrom4([4]byte(packet[14:]))
		a.mu.Lock()
		a.answered[neighbour] = [8]byte(packet[8:])
		a.mu.Unlock()
		return neighbour, nil
	}
}
