//go:build linux

package system

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

const (
	networkd       = "systemd-networkd.service"
	networkManager = "NetworkManager.service"

	bondName = "bond0"
	// asideDir has the image's own network files, each under its old path.
	asideDir = "/etc/muster/replaced"
)

// imageNetworks are the files with which an image would take the uplink, or ask by DHCP on every card.
var imageNetworks = []string{
	"/etc/netplan/*.yaml", "/etc/network/interfaces", "/etc/network/interfaces.d/*", "/etc/sysconfig/network-scripts/ifcfg-*",
	networkdDir + "/*.network", networkdDir + "/*.netdev", keyfileDir + "/*", "/etc/udev/rules.d/75-cloud-ifupdown.rules",
}

func (i *image) setUpNetwork() error {
	if err := checkUplink(i.Uplink); err != nil {
		return err
	}
	setUp := i.setUpNetworkd
	switch {
	case i.hasUnit(networkManager) && (!i.hasUnit(networkd) || i.isEnabled(networkManager) && !i.isEnabled(networkd)):
		setUp = i.setUpNetworkManager
	case !i.hasUnit(networkd):
		return errors.New("the image has neither systemd-networkd nor NetworkManager; use an image that has one")
	}
	for _, pattern := range imageNetworks {
		for _, file := range i.Glob(path.Split(pattern)) {
			if err := i.Move(file, path.Join(asideDir, file)); err != nil {
				return err
			}
		}
	}
	return errors.Join(i.disable("networking.service", "wicked.service", "dhcpcd.service"), setUp())
}

// checkUplink lets no text into a file but what is known.
func checkUplink(u protocol.Uplink) error {
	switch {
	case len(u.MACs) == 0 || len(u.MACs) > 1 && u.BondMode == "":
		return fmt.Errorf("the uplink has %d cards and needs one, or a bond; set the Host's spec.boot.mac or spec.network.bond", len(u.MACs))
	case slices.ContainsFunc(u.MACs, func(mac string) bool { return mac == "" || api.CanonicalMAC(mac) != mac }):
		return fmt.Errorf("the uplink's cards %.200q are not all MAC addresses; correct the Host", u.MACs)
	case u.BondMode != "" && !slices.Contains(api.BondModes(), u.BondMode):
		return fmt.Errorf("%.100q is no mode of a bond; correct the Host's spec.network.bond.mode", u.BondMode)
	case slices.ContainsFunc(append([]netip.Addr{u.Gateway}, u.Nameservers...), func(a netip.Addr) bool { return a.Zone() != "" }):
		return errors.New("an address of the uplink has a zone; correct the Host's spec.network")
	}
	return nil
}

func vlanName(u protocol.Uplink) string { return fmt.Sprint("vlan", u.VLAN) }

// lines makes a file's content.
func lines(all ...string) string { return strings.Join(all, "\n") + "\n" }

func (i *image) putAll(dir string, files map[string]string, mode fs.FileMode) (err error) {
	for name, content := range files {
		err = errors.Join(err, i.put(path.Join(dir, name), content, mode))
	}
	return err
}
