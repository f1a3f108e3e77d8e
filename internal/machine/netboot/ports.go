package netboot

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
)

const (
	dhcpPort   = 67
	clientPort = 68
	tftpPort   = 69
	pxePort    = 4011
)

var everyone = netip.AddrFrom4([4]byte{255, 255, 255, 255})

func (s *Server) bind() (err error) {
	if s.http, err = net.Listen("tcp", s.config.Listen.String()); err != nil {
		return explain(err, "HTTP", s.config.Listen, "give --boot-listen another port")
	}
	s.opened = append(s.opened, s.http)
	address := s.config.Listen.Addr()
	s.config.Listen = netip.AddrPortFrom(address, s.http.Addr().(*net.TCPAddr).AddrPort().Port())

	if s.config.DHCP != DHCPOff {
		if err := s.bindDHCP(address); err != nil {
			return err
		}
	}
	at := netip.AddrPortFrom(address, tftpPort)
	if s.tftp, err = s.keep(net.ListenUDP("udp", net.UDPAddrFromAddrPort(at))); err == nil {
		return nil
	}
	err = explain(err, "TFTP", at, "stop the other TFTP server, or give --boot-listen an address that it does not use")
	if s.config.DHCP != DHCPOff {
		return err
	}
	s.config.Log.Warn("machines can boot by virtual media and HTTP, but not by PXE", "error", err)
	return nil
}

func (s *Server) bindDHCP(address netip.Addr) error {
	const taken = "run with --dhcp off, and let the site's own DHCP server name Muster's loader as docs/tasks/network-boot.md shows"
	link, err := linkOf(address)
	if err != nil {
		return fmt.Errorf("looking for the interface that has %s: %w; give --boot-listen this machine's own address on the hosts' network", address, err)
	}
	// A relay's packets may come in by any interface. But a DHCP server for another one, such as libvirt's, leaves the port free on this one only.
	at := netip.AddrPortFrom(address, dhcpPort)
	if s.dhcp, err = s.keep(net.ListenUDP("udp4", net.UDPAddrFromAddrPort(at))); errors.Is(err, syscall.EADDRINUSE) {
		s.dhcp, err = s.keep(listenOnLink(link.Name, at, false))
	} else if err == nil {
		// Such a server must also be able to start after this one.
		err = share(s.dhcp)
	}
	if err != nil {
		return explain(err, "DHCP", at, taken)
	}
	if s.broadcasts, err = s.keep(listenOnLink(link.Name, netip.AddrPortFrom(everyone, dhcpPort), true)); err != nil {
		return explain(err, "DHCP", at, taken)
	}
	at = netip.AddrPortFrom(address, pxePort)
	if s.pxe, err = s.keep(net.ListenUDP("udp4", net.UDPAddrFromAddrPort(at))); err != nil {
		return explain(err, "PXE", at, taken)
	}
	return nil
}

func (s *Server) keep(socket *net.UDPConn, err error) (*net.UDPConn, error) {
	if err == nil {
		s.opened = append(s.opened, socket)
	}
	return socket, err
}

func explain(err error, protocol string, at netip.AddrPort, ifTaken string) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("another program has the %s port %s; %s", protocol, at, ifTaken)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("this user may not bind the %s port %s; run as root, or with CAP_NET_BIND_SERVICE", protocol, at)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("this machine does not have the address %s; give --boot-listen its own address on the hosts' network", at.Addr())
	}
	return fmt.Errorf("binding the %s port %s: %w", protocol, at, err)
}

func linkOf(own netip.Addr) (net.Interface, error) {
	links, err := net.Interfaces()
	if err != nil {
		return net.Interface{}, err
	}
	for _, link := range links {
		// An interface may have gone since it was listed.
		addresses, _ := link.Addrs()
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr() == own {
				return link, nil
			}
		}
	}
	return net.Interface{}, errors.New("there is none")
}
