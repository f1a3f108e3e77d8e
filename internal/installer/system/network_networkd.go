//go:build linux

package system

import (
	"errors"
	"fmt"

	"github.com/muster/muster/internal/protocol"
)

const networkdDir = "/etc/systemd/network"

func (i *image) setUpNetworkd() error {
	return errors.Join(
		i.putAll(networkdDir, networkdFiles(i.Uplink), 0o644),
		i.disable(networkManager, "NetworkManager-wait-online.service"),
		i.enable(networkd, "multi-user.target", "dbus-org.freedesktop.network1.service"),
		i.enable("systemd-networkd.socket", "sockets.target"),
		i.enable("systemd-networkd-wait-online.service", "network-online.target"),
		i.setUpResolver(),
	)
}

// setUpResolver is needed because networkd tells only systemd-resolved of name servers.
func (i *image) setUpResolver() error {
	const resolved, file = "systemd-resolved.service", "/etc/resolv.conf"
	if i.hasUnit(resolved) {
		return errors.Join(i.enable(resolved, "sysinit.target", "dbus-org.freedesktop.resolve1.service"), i.Link(file, "../run/systemd/resolve/stub-resolv.conf"))
	}
	if len(i.Uplink.Nameservers) == 0 {
		i.Log.Warn("the image has no systemd-resolved, so the host keeps the image's name servers; to choose others, set the Host's spec.network.nameservers")
		return nil
	}
	var content string
	for _, server := range i.Uplink.Nameservers {
		content += lines("nameserver " + server.String())
	}
	return i.put(file, content, 0o644)
}

// networkdFiles stacks the links: the cards, a bond of them, and a VLAN on that. The top one gets the address.
// A card is matched whenever it appears, and whatever the kernel calls it.
func networkdFiles(u protocol.Uplink) map[string]string {
	const bare = "LinkLocalAddressing=no\nIPv6AcceptRA=no"
	files := map[string]string{}
	// The first card's address is the one that the installer had its lease for.
	netdev := func(name, kind string) string {
		return lines("[NetDev]", "Name="+name, "Kind="+kind, "MACAddress="+u.MACs[0], "")
	}
	top := "PermanentMACAddress=" + u.MACs[0]
	if u.BondMode != "" {
		for n, mac := range u.MACs {
			// One dead cable must not hold up the boot.
			files[fmt.Sprintf("05-muster-card%d.network", n)] = lines("[Match]", "PermanentMACAddress="+mac, "", "[Link]", "RequiredForOnline=no", "", "[Network]", "Bond="+bondName)
		}
		files["05-muster-bond.netdev"] = netdev(bondName, "bond") + lines("[Bond]", "Mode="+u.BondMode, "MIIMonitorSec=100ms")
		top = "Name=" + bondName
	}
	if u.VLAN != 0 {
		files["05-muster-trunk.network"] = lines("[Match]", top, "", "[Link]", "RequiredForOnline=no", "", "[Network]", "VLAN="+vlanName(u), bare)
		files["05-muster-vlan.netdev"] = netdev(vlanName(u), "vlan") + lines("[VLAN]", fmt.Sprint("Id=", u.VLAN))
		top = "Name=" + vlanName(u)
	}
	uplink := lines("[Match]", top, "", "[Link]", "RequiredForOnline=routable", "", "[Network]")
	for _, server := range u.Nameservers {
		uplink += lines("DNS=" + server.String())
	}
	if u.Address.IsValid() {
		if uplink += lines("Address=" + u.Address.String()); u.Gateway.IsValid() {
			uplink += lines("Gateway=" + u.Gateway.String())
		}
	} else {
		uplink += lines("DHCP=ipv4", "", "[DHCPv4]", "ClientIdentifier=mac", "UseHostname=no", "UseMTU=yes", fmt.Sprint("UseDNS=", len(u.Nameservers) == 0))
	}
	files["05-muster-uplink.network"] = uplink
	return files
}
