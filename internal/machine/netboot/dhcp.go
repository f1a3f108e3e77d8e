package netboot

import (
	"log/slog"
	"net"
	"net/netip"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
)

func (s *Server) serveDHCP(socket *net.UDPConn) error {
	packet := make([]byte, 4096)
	for {
		n, from, err := socket.ReadFromUDPAddrPort(packet)
		if err != nil {
			return err
		}
		if err := s.guarded(func() error { return s.receive(socket, packet[:n], from) }); err != nil {
			s.log.write(slog.LevelWarn, "a DHCP request could not be answered", "", slog.Any("error", err))
		}
	}
}

func (s *Server) receive(socket *net.UDPConn, packet []byte, from netip.AddrPort) error {
	request, err := dhcpv4.FromBytes(packet)
	if err != nil || request.OpCode != dhcpv4.OpcodeBootRequest || request.HWType != iana.HWTypeEthernet || len(request.ClientHWAddr) != macLength {
		return nil
	}
	reply, err := s.answer(request, socket == s.pxe)
	if reply == nil {
		return err
	}
	to := from
	if socket != s.pxe {
		socket, to = s.dhcp, destination(request, reply)
	}
	_, err = socket.WriteToUDPAddrPort(reply.ToBytes(), to)
	return err
}

// destination follows RFC 2131, 4.1. A client without an address is always answered by broadcast, since a proxy gives it none.
func destination(request, reply *dhcpv4.DHCPv4) netip.AddrPort {
	relay, client := addressOf(request.GatewayIPAddr), addressOf(request.ClientIPAddr)
	if reply.MessageType() == dhcpv4.MessageTypeNak || !client.IsValid() {
		reply.SetBroadcast()
		client = everyone
	}
	if relay.IsValid() {
		return netip.AddrPortFrom(relay, dhcpPort)
	}
	return netip.AddrPortFrom(client, clientPort)
}

// addressOf returns the zero value for 0.0.0.0.
func addressOf(ip net.IP) netip.Addr {
	if ip.IsUnspecified() {
		return netip.Addr{}
	}
	address, _ := netip.AddrFromSlice(ip.To4())
	return address
}
