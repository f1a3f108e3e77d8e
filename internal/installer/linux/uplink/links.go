//go:build linux

package uplink

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/protocol"
)

const (
	bondName = "uplink-bond"
	vlanName = "uplink-vlan"
)

type card struct {
	netlink.Link
	// mac is the permanent address, where the driver knows one.
	mac string
}

func cards() (found []card, err error) {
	links, err := netlink.LinkList()
	for _, link := range links {
		attrs := link.Attrs()
		if attrs.EncapType != "ether" || link.Type() == "bond" || link.Type() == "vlan" {
			continue
		}
		mac := attrs.PermHWAddr
		if len(mac) == 0 {
			mac = attrs.HardwareAddr
		}
		found = append(found, card{link, mac.String()})
	}
	return found, err
}

func hasCarrier(link netlink.Link) bool { return link.Attrs().RawFlags&unix.IFF_LOWER_UP != 0 }

// prepare undoes what an earlier installer of this boot has set up, and makes the bond, which is empty until its cards appear.
func prepare(uplink protocol.Uplink) error {
	links, err := netlink.LinkList()
	if err != nil {
		return err
	}
	for _, link := range slices.Backward(links) {
		if link.Attrs().Flags&net.FlagLoopback != 0 {
			err = netlink.LinkSetUp(link)
		} else {
			err = reset(link)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", link.Attrs().Name, err)
		}
	}
	if uplink.BondMode == "" || len(uplink.MACs) == 0 {
		return nil
	}
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.Flags = bondName, net.FlagUp
	// A DHCP server sees the same address whichever card comes up first.
	if attrs.HardwareAddr, err = net.ParseMAC(uplink.MACs[0]); err != nil {
		return err
	}
	bond := netlink.NewLinkBond(attrs)
	bond.Mode, bond.Miimon = netlink.StringToBondMode(uplink.BondMode), 100
	if err := netlink.LinkAdd(bond); err != nil {
		return fmt.Errorf("making a bond of the mode %s: %w", uplink.BondMode, err)
	}
	return nil
}

// reset removes a link that this package has made, and takes the addresses and their routes from any other.
func reset(link netlink.Link) error {
	if name := link.Attrs().Name; name == bondName || name == vlanName {
		return netlink.LinkDel(link)
	}
	return removeAddresses(link, nil)
}

// raiseCards sets each card up as it appears, in the bond if it is one of its own.
func (n Network) raiseCards(ctx context.Context, uplink protocol.Uplink) {
	raised, failed := map[int]bool{}, map[int]bool{}
	wait.UntilWithContext(ctx, func(context.Context) {
		all, _ := cards()
		for _, card := range all {
			index, name := card.Attrs().Index, card.Attrs().Name
			if raised[index] {
				continue
			}
			if err := raise(card.Link, uplink.BondMode != "" && slices.Contains(uplink.MACs, card.mac)); err != nil {
				if !failed[index] {
					n.Log.Warn("a card does not come up", "card", name, "mac", card.mac, "error", err)
				}
				failed[index] = true
				continue
			}
			raised[index] = true
			n.Log.Info("found a card", "card", name, "mac", card.mac)
			n.CardUp(name)
		}
	}, time.Second/2)
}

func raise(card netlink.Link, bonded bool) error {
	if !bonded {
		return netlink.LinkSetUp(card)
	}
	bond, err := netlink.LinkByName(bondName)
	if err != nil {
		return err
	}
	// A bond takes only a card that is down, and sets it up.
	if err := netlink.LinkSetDown(card); err != nil {
		return err
	}
	return netlink.LinkSetMaster(card, bond)
}

// baseLink returns the bond or the card once it has a link, and its permanent MACs.
func baseLink(uplink protocol.Uplink) (netlink.Link, []string, error) {
	all, err := cards()
	if err != nil {
		return nil, nil, err
	}
	wanted := strings.Join(uplink.MACs, " or ")
	// The firmware may have booted by an address that a BMC has laid over the permanent one.
	i := slices.IndexFunc(all, func(c card) bool {
		return slices.Contains(uplink.MACs, c.mac) || uplink.BondMode == "" && c.Attrs().HardwareAddr.String() == wanted
	})
	if i < 0 {
		return nil, nil, fmt.Errorf("no card has the address %s; check the Host's MACs, and that the Image's installer has the card's driver", wanted)
	}
	link, macs := all[i].Link, []string{all[i].mac}
	if uplink.BondMode != "" {
		if link, err = netlink.LinkByName(bondName); err != nil {
			return nil, nil, err
		}
		macs = uplink.MACs
	}
	if !hasCarrier(link) {
		return nil, nil, fmt.Errorf("there is no link on %s; check the cable and the switch's port", wanted)
	}
	return link, macs, nil
}

// tagged returns the link that carries a VLAN over base, or base itself for 0.
func tagged(base netlink.Link, id int) (netlink.Link, error) {
	if id == 0 {
		return base, nil
	}
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.ParentIndex, attrs.Flags = vlanName, base.Attrs().Index, net.FlagUp
	if err := netlink.LinkAdd(&netlink.Vlan{LinkAttrs: attrs, VlanId: id}); err != nil {
		return nil, fmt.Errorf("making VLAN %d on %s: %w", id, base.Attrs().Name, err)
	}
	return netlink.LinkByName(vlanName)
}
