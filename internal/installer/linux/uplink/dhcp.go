//go:build linux

package uplink

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"github.com/insomniacslk/dhcp/iana"
	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/util/validation"
)

// longestLease stands for an endless one too. It fits the kernel's lifetime of an address.
const longestLease = 365 * 24 * time.Hour

// dhcpClient keeps one link's lease.
type dhcpClient struct {
	Network
	link netlink.Link
	// nameservers come before the lease's.
	nameservers []netip.Addr
	lease       *nclient4.Lease
}

// start gets a lease, and renews it until stop is called.
func (c *dhcpClient) start(ctx context.Context) (stop func(), err error) {
	if err := c.acquire(ctx); err != nil {
		return nil, err
	}
	c.Log.Info("leased an address", "link", c.link.Attrs().Name, "address", c.lease.ACK.YourIPAddr, "server", c.lease.ACK.ServerIdentifier())
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			half := c.lifetime() / 2
			select {
			case <-ctx.Done():
				return
			case <-time.After(max(time.Second, min(half, c.lease.ACK.IPAddressRenewalTime(half)))):
			}
			// The kernel drops the address if the lease runs out meanwhile.
			_ = c.await(ctx, "the lease to be renewed", func() error { return c.acquire(ctx) })
		}
	}()
	return func() {
		cancel()
		<-done
	}, nil
}

// acquire renews the lease or gets a new one, and applies it.
func (c *dhcpClient) acquire(ctx context.Context) error {
	// The socket gets a copy of every packet, so it must not stay open while an image arrives.
	client, err := nclient4.New(c.link.Attrs().Name, nclient4.WithTimeout(trial/7), nclient4.WithRetry(3))
	if err != nil {
		return err
	}
	defer client.Close()
	lease, err := c.exchange(ctx, client)
	if err != nil {
		return fmt.Errorf("DHCP on %s: %w; check the site's DHCP server, or give the Host a static address", c.link.Attrs().Name, err)
	}
	c.lease = lease
	return c.apply(c.link, c.settings())
}

func (c *dhcpClient) exchange(ctx context.Context, client *nclient4.Client) (*nclient4.Lease, error) {
	options := []dhcpv4.Modifier{
		// The new system has the same ID, and so gets the same address.
		dhcpv4.WithOption(dhcpv4.OptClientIdentifier(append([]byte{byte(iana.HWTypeEthernet)}, client.InterfaceAddr()...))),
		dhcpv4.WithRequestedOptions(dhcpv4.OptionClasslessStaticRoute, dhcpv4.OptionDNSDomainSearchList),
	}
	if c.lease != nil {
		if lease, err := client.Renew(ctx, c.lease, options...); err == nil {
			return lease, nil
		}
	}
	discover, err := dhcpv4.NewDiscovery(client.InterfaceAddr(), options...)
	if err != nil {
		return nil, err
	}
	if c.lease != nil {
		discover.UpdateOption(dhcpv4.OptRequestedIPAddress(c.lease.ACK.YourIPAddr))
	}
	// A boot server's offer has no address.
	offer, err := client.SendAndRead(ctx, client.RemoteAddr(), discover, func(m *dhcpv4.DHCPv4) bool {
		return m.MessageType() == dhcpv4.MessageTypeOffer && !m.YourIPAddr.IsUnspecified()
	})
	if err != nil {
		return nil, err
	}
	return client.RequestFromOffer(ctx, offer, options...)
}

func (c *dhcpClient) lifetime() time.Duration {
	return min(c.lease.ACK.IPAddressLeaseTime(longestLease), longestLease)
}

func (c *dhcpClient) settings() settings {
	// Some servers leave out of a renewal what they have offered.
	m := &dhcpv4.DHCPv4{Options: maps.Clone(c.lease.Offer.Options)}
	maps.Copy(m.Options, c.lease.ACK.Options)
	ip, mask := c.lease.ACK.YourIPAddr, m.SubnetMask()
	if mask == nil {
		mask = ip.DefaultMask()
	}
	address, _ := netipx.FromStdIP(ip)
	bits, _ := mask.Size()
	s := settings{address: netip.PrefixFrom(address, bits), lifetime: c.lifetime(), nameservers: slices.Clone(c.nameservers)}

	for _, route := range m.ClasslessStaticRoute() {
		if route.Router.Equal(net.IPv4zero) {
			route.Router = nil
		}
		s.routes = append(s.routes, netlink.Route{Dst: route.Dest, Gw: route.Router})
	}
	// RFC 3442 has the routes replace the router.
	if routers := m.Router(); len(s.routes) == 0 && len(routers) > 0 {
		s.routes = []netlink.Route{{Gw: routers[0]}}
	}
	for _, server := range m.DNS() {
		if address, ok := netipx.FromStdIP(server); ok {
			s.nameservers = append(s.nameservers, address)
		}
	}
	domains := strings.Fields(m.DomainName())
	if list := m.DomainSearch(); list != nil {
		domains = list.Labels
	}
	s.search = slices.DeleteFunc(domains, func(name string) bool { return validation.IsDNS1123Subdomain(strings.ToLower(name)) != nil })
	return s
}
