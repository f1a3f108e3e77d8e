package netboot

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// listenOnLink hears one interface only. Every shared socket gets each broadcast.
func listenOnLink(link string, at netip.AddrPort, shared bool) (*net.UDPConn, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var failure error
		err := raw.Control(func(fd uintptr) {
			if failure = unix.BindToDevice(int(fd), link); failure == nil && shared {
				failure = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
			}
		})
		return cmp.Or(err, failure)
	}}
	socket, err := config.ListenPacket(context.Background(), "udp4", at.String())
	if err != nil {
		return nil, err
	}
	return socket.(*net.UDPConn), nil
}

// share lets others bind a socket's port on all addresses.
func share(socket *net.UDPConn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
	return cmp.Or(err, failure)
}

// neighbourMAC returns the MAC of a machine that has just sent a packet, or nil if that came through a router.
func neighbourMAC(address net.IP) net.HardwareAddr {
	// A list that was interrupted is as good as far as it goes.
	neighbours, _ := netlink.NeighList(0, netlink.FAMILY_V4)
	for _, neighbour := range neighbours {
		if neighbour.IP.Equal(address) && neighbour.State&unix.NUD_NOARP == 0 && len(neighbour.HardwareAddr) == macLength {
			return neighbour.HardwareAddr
		}
	}
	return nil
}
