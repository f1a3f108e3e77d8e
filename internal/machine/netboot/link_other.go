//go:build !linux

package netboot

import (
	"errors"
	"net"
	"net/netip"
)

func listenOnLink(string, netip.AddrPort, bool) (*net.UDPConn, error) {
	return nil, errors.New("only a manager on Linux boots machines")
}

func share(*net.UDPConn) error { return nil }

func neighbourMAC(net.IP) net.HardwareAddr { return nil }
