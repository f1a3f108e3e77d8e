package record

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"runtime"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// InstallerFor returns the Image whose files boot the installer for another, or nil. image may be empty, as for an erase.
func InstallerFor(view store.View, image, architecture string) (found *api.Image) {
	fits := func(image *api.Image) bool {
		return image != nil && image.Spec.Architecture == architecture && len(image.Spec.Installer) > 0
	}
	site := cmp.Or(SiteConfigs.Get(view, api.SiteConfigName), &api.SiteConfig{})
	for _, name := range []string{image, site.Spec.Provisioning.Image} {
		if named := Images.Get(view, name); fits(named) {
			return named
		}
	}
	for other := range Images.All(view) {
		if fits(other) && (found == nil || found.CreationTimestamp.Before(&other.CreationTimestamp)) {
			found = other
		}
	}
	return found
}

// CanInstall says what the site lacks to install an Image, or with none to erase a host.
func CanInstall(view store.View, name string) error {
	switch image := Images.Get(view, name); {
	case name != "" && image == nil:
		return fmt.Errorf("there is no image %.80q; `muster get images` lists them, and an administrator can add one", name)
	case image != nil && image.Spec.Architecture != runtime.GOARCH:
		return fmt.Errorf("image %s is for %s, but the installer is the managers' own program, for %s; use an image for that", name, image.Spec.Architecture, runtime.GOARCH)
	case InstallerFor(view, name, runtime.GOARCH) == nil:
		return errors.New("no image has the files that boot the installer; have an administrator make them with `muster image build`, and add the result")
	case len(BootServers(view)) == 0:
		return errors.New("no manager answers network boots or serves virtual media; have an administrator start one with --boot-listen")
	}
	return nil
}

// BootServers returns the --boot-listen addresses of the running managers.
func BootServers(view store.View) (addresses []string) {
	for member := range Members.All(view) {
		addresses = append(addresses, unlessEmpty(member.Annotations[api.AnnotationBoot])...)
	}
	return addresses
}

// UplinkOf returns a Host's network as its installer takes it.
func UplinkOf(host *api.Host) protocol.Uplink {
	network := host.Spec.Network
	uplink := protocol.Uplink{MACs: unlessEmpty(api.CanonicalMAC(host.Spec.Boot.MAC)), VLAN: int(network.VLAN)}
	if network.Bond != nil {
		uplink.MACs, uplink.BondMode = nil, cmp.Or(network.Bond.Mode, api.BondModes()[0])
		for _, mac := range network.Bond.MACs {
			uplink.MACs = append(uplink.MACs, api.CanonicalMAC(mac))
		}
	}
	if address, err := netip.ParseAddr(host.Spec.Address); err == nil && network.PrefixLength > 0 {
		uplink.Address = netip.PrefixFrom(address, int(network.PrefixLength))
		uplink.Gateway, _ = netip.ParseAddr(network.Gateway)
	}
	for _, text := range network.Nameservers {
		if server, err := netip.ParseAddr(text); err == nil {
			uplink.Nameservers = append(uplink.Nameservers, server)
		}
	}
	return uplink
}
