//go:build linux

package system

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/internal/protocol"
)

var (
	servers = []netip.Addr{netip.MustParseAddr("192.0.2.53"), netip.MustParseAddr("2001:db8::53")}
	stacked = protocol.Uplink{
		MACs: []string{card, otherCard}, BondMode: "802.3ad", VLAN: 42,
		Address: netip.MustParsePrefix("192.0.2.7/24"), Gateway: netip.MustParseAddr("192.0.2.1"), Nameservers: servers,
	}
	sixOnly = protocol.Uplink{MACs: []string{card}, VLAN: 7, Address: netip.MustParsePrefix("2001:db8::7/64"), Gateway: netip.MustParseAddr("fe80::1"), Nameservers: servers}
)

// settings returns each setting of a file as Section.Key=Value.
func settings(content string) map[string]bool {
	all, section := map[string]bool{}, ""
	for _, line := range strings.Fields(content) {
		if line[0] == '[' {
			section = strings.Trim(line, "[]")
		} else {
			all[section+"."+line] = true
		}
	}
	return all
}

func TestTheAddressGoesOnTopOfTheCardsTheBondAndTheVLAN(t *testing.T) {
	plain := protocol.Uplink{MACs: []string{card}}
	for _, c := range []struct {
		files map[string]string
		want  map[string]string
	}{
		{networkdFiles(plain), map[string]string{"05-muster-uplink.network": "Match.PermanentMACAddress=" + card + " Network.DHCP=ipv4 DHCPv4.ClientIdentifier=mac"}},
		{networkdFiles(stacked), map[string]string{
			"05-muster-card0.network":  "Match.PermanentMACAddress=" + card + " Network.Bond=bond0",
			"05-muster-card1.network":  "Match.PermanentMACAddress=" + otherCard + " Network.Bond=bond0 Link.RequiredForOnline=no",
			"05-muster-bond.netdev":    "NetDev.Name=bond0 NetDev.MACAddress=" + card + " Bond.Mode=802.3ad",
			"05-muster-trunk.network":  "Match.Name=bond0 Network.VLAN=vlan42",
			"05-muster-vlan.netdev":    "NetDev.Name=vlan42 VLAN.Id=42",
			"05-muster-uplink.network": "Match.Name=vlan42 Network.Address=192.0.2.7/24 Network.Gateway=192.0.2.1 Network.DNS=2001:db8::53",
		}},
		{keyfiles(plain), map[string]string{"muster-card.nmconnection": "ethernet.mac-address=" + card + " ipv4.method=auto ipv4.dhcp-client-id=mac"}},
		{keyfiles(stacked), map[string]string{
			"muster-card0.nmconnection": "ethernet.mac-address=" + card + " connection.slave-type=bond",
			"muster-card1.nmconnection": "ethernet.mac-address=" + otherCard + " connection.slave-type=bond",
			"muster-bond.nmconnection":  "bond.mode=802.3ad ipv4.method=disabled",
			"muster-vlan.nmconnection":  "vlan.id=42 ipv4.address1=192.0.2.7/24 ipv4.gateway=192.0.2.1 ipv4.dns=192.0.2.53; ipv6.dns=2001:db8::53;",
		}},
		{keyfiles(sixOnly), map[string]string{
			"muster-card.nmconnection": "ipv4.method=disabled",
			"muster-vlan.nmconnection": "ipv4.method=disabled ipv6.method=manual ipv6.address1=2001:db8::7/64 ipv6.gateway=fe80::1",
		}},
	} {
		if len(c.files) != len(c.want) {
			t.Errorf("got %d files, want %d: %v", len(c.files), len(c.want), c.files)
		}
		for name, wanted := range c.want {
			for _, setting := range strings.Fields(wanted) {
				if !settings(c.files[name])[setting] {
					t.Errorf("%s lacks %s:\n%s", name, setting, c.files[name])
				}
			}
		}
	}
}

func TestOneManagerOfTheImageGetsTheNetwork(t *testing.T) {
	const vendor, wants = "usr/lib/systemd/system/", "etc/systemd/system/multi-user.target.wants/"
	for name, c := range map[string]struct {
		changes map[string]string
		want    string
	}{
		"networkd is masked":        {map[string]string{"etc/systemd/system/" + networkd: "-> /dev/null"}, networkd},
		"only NetworkManager":       {map[string]string{vendor + networkd: "", vendor + networkManager: "unit"}, networkManager},
		"NetworkManager is enabled": {map[string]string{vendor + networkManager: "unit", wants + networkManager: "-> x"}, networkManager},
		"NetworkManager is dormant": {map[string]string{vendor + networkManager: "unit"}, networkd},
		"both are enabled":          {map[string]string{vendor + networkManager: "unit", wants + networkManager: "-> x", wants + networkd: "-> x"}, networkd},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.changes)
			must(t, r.configure())
			want := map[string]string{wants + networkd: "", wants + networkManager: "", "etc/systemd/system/" + networkd: ""}
			want[wants+c.want] = "-> /" + vendor + c.want
			r.want(want)
			keyfile, err := os.Stat(r.at(keyfileDir + "/muster-card.nmconnection"))
			if (err == nil && keyfile.Mode() == 0o600) != (c.want == networkManager) || (r.read(networkdDir+"/05-muster-uplink.network") != "") != (c.want == networkd) {
				t.Errorf("the files are not those of %s alone", c.want)
			}
		})
	}
}

func TestWithoutResolvedTheNameServersAreWrittenOut(t *testing.T) {
	r := newRig(t, map[string]string{"usr/lib/systemd/system/systemd-resolved.service": ""})
	r.Uplink = stacked
	must(t, r.configure())
	r.want(map[string]string{"etc/resolv.conf": "nameserver 192.0.2.53\nnameserver 2001:db8::53\n"})
}
