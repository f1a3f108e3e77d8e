package netboot

import (
	"cmp"
	"log/slog"
	"net"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// The lease only has to outlast the loaders: the installer sets the address itself.
const leaseTime = time.Hour

// answer returns nil for silence. It keeps no state, so any manager can answer any packet.
func (s *Server) answer(request *dhcpv4.DHCPv4, toPXEPort bool) (*dhcpv4.DHCPv4, error) {
	client := firmwareOf(request)
	leasing := s.config.DHCP == DHCPLease && !toPXEPort
	own := s.config.Listen.Addr()
	kind := dhcpv4.MessageTypeAck
	switch asked := request.MessageType(); {
	case client.class == "" && !leasing:
		return nil, nil
	case asked == dhcpv4.MessageTypeDiscover && !toPXEPort:
		kind = dhcpv4.MessageTypeOffer
	case (asked == dhcpv4.MessageTypeRequest || asked == dhcpv4.MessageTypeInform) && toPXEPort:
	case asked == dhcpv4.MessageTypeRequest && leasing && cmp.Or(addressOf(request.ServerIdentifier()), own) == own:
	default:
		return nil, nil
	}
	m, due := s.due(request.ClientHWAddr)
	if !due || client.class != "" && !s.canBoot(m, client) {
		return nil, nil
	}
	reply, err := dhcpv4.NewReplyFromRequest(request, dhcpv4.WithMessageType(kind), dhcpv4.WithOption(dhcpv4.OptServerIdentifier(own.AsSlice())),
		dhcpv4.WithOptionCopied(request, dhcpv4.OptionClientMachineIdentifier))
	if err != nil {
		return nil, err
	}
	if kind == dhcpv4.MessageTypeAck {
		reply.ClientIPAddr = request.ClientIPAddr
	}
	if leasing {
		if !m.Address.Addr().Is4() {
			// With discovery every unknown MAC is due, so one that does not boot from the network is no news.
			if client.class != "" {
				s.log.about(m, slog.LevelWarn, "a machine is due to boot, but has no IPv4 address to lease; "+
					"set its Host's spec.address and spec.network.prefixLength, or use --dhcp proxy beside a DHCP server")
			}
			return nil, nil
		}
		if kind == dhcpv4.MessageTypeAck && cmp.Or(addressOf(request.RequestedIPAddress()), addressOf(request.ClientIPAddr)) != m.Address.Addr() {
			if request.ServerIdentifier() == nil {
				// The address may be another server's to give.
				return nil, nil
			}
			reply.ClientIPAddr = net.IPv4zero
			reply.UpdateOption(dhcpv4.OptMessageType(dhcpv4.MessageTypeNak))
			return reply, nil
		}
		s.addLease(reply, m)
	}
	if client.class != "" {
		s.addBootFile(reply, m, client)
	}
	return reply, nil
}

func (s *Server) addLease(reply *dhcpv4.DHCPv4, m machine) {
	reply.YourIPAddr = m.Address.Addr().AsSlice()
	reply.UpdateOption(dhcpv4.OptSubnetMask(net.CIDRMask(m.Address.Bits(), 32)))
	reply.UpdateOption(dhcpv4.OptIPAddressLeaseTime(leaseTime))
	if m.Gateway.Is4() {
		reply.UpdateOption(dhcpv4.OptRouter(m.Gateway.AsSlice()))
	} else if !m.Address.Contains(s.config.Listen.Addr()) {
		s.log.about(m, slog.LevelWarn, "a machine's lease has no route to this manager; set its Host's spec.network.gateway", slog.Any("address", m.Address))
	}
	var nameservers []net.IP
	for _, nameserver := range m.Nameservers {
		if nameserver.Is4() {
			nameservers = append(nameservers, nameserver.AsSlice())
		}
	}
	if len(nameservers) > 0 {
		reply.UpdateOption(dhcpv4.OptDNS(nameservers...))
	}
}
