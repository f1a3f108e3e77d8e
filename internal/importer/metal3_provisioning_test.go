package importer

import (
	"fmt"
	"testing"
)

func bareMetalHost(name, spec, hardware string) string {
	return fmt.Sprintf("---\napiVersion: metal3.io/v1alpha1\nkind: BareMetalHost\nmetadata: {name: %s}\nspec: {%s}\nstatus: {hardware: {%s}}\n", name, spec, hardware)
}

func TestRootDeviceHints(t *testing.T) {
	const storage = `storage: [{name: /dev/sda, serialNumber: A, vendor: ATA, hctl: "0:0:0:0"}, {name: /dev/sdb, vendor: ATA, wwn: "0x5002", serialNumber: B}]`
	for _, c := range []struct {
		hints, hardware, want string
		warnings              []string
	}{
		{`serialNumber: 0123, model: Fast, minSizeGigabytes: 200, rotational: false`, "", "serial:0123,model:Fast,minSize:200Gi,rotational:false", nil},
		{`wwn: "0x600508b1001c5d6e", wwnVendorExtension: "0x0123456789abcdef"`, "", "wwn:0x600508b1001c5d6e0123456789abcdef", nil},
		{`deviceName: /dev/disk/by-id/wwn-0x5002`, "", "wwn:0x5002", nil},
		{`deviceName: /dev/sdb`, storage, "wwn:0x5002", []string{"narrowed"}},
		{`hctl: "0:0:0:0"`, storage, "serial:A", []string{"narrowed"}},
		{`deviceName: /dev/sda, serialNumber: A`, "", "serial:A", []string{"deviceName is dropped"}},
		{`deviceName: /dev/sdc, minSizeGigabytes: 1`, storage, "minSize:1Gi", []string{`rootDeviceHints.deviceName is dropped: "/dev/sdc" may be another disk after a reboot. Without it the hint is looser`}},
		{`vendor: ATA, rotational: false`, storage, "rotational:false", []string{`rootDeviceHints.vendor is dropped: "ATA" is no hint that Muster has. Without it the hint is looser`}},
		{`wwn: "0x600508b1001c5d6e", model: M`, "", "model:M", []string{"rootDeviceHints.wwn is dropped"}},
		{`model: M, minSizeGigabytes: 99999999999, rotational: perhaps`, "", "model:M", []string{"minSizeGigabytes is dropped", "rotational is dropped"}},
	} {
		inventory := mustRead(t, "in.yaml", bareMetalHost("h1", "bootMACAddress: 02:00:00:00:0A:01, rootDeviceHints: {"+c.hints+"}", c.hardware))
		expectHost(t, inventory, "{boot:{mac:02:00:00:00:0a:01},os:{disk:{"+c.want+"}}}", c.warnings...)
	}
}

func TestNetworkData(t *testing.T) {
	const (
		links = `links: [{id: a, ethernet_mac_address: "02:00:00:00:0a:01"}, {id: b, name: eno2}, {id: bond, type: bond, bond_links: [a, b], bond_mode: 802.3ad},
      {id: tagged, type: vlan, vlan_link: bond, vlan_id: 41, mtu: 1500}], services: [{type: dns, address: 192.0.2.53}]`
		static = `networks: [{id: n, link: tagged, ip_address: 192.0.2.7, netmask: 255.255.255.0, routes: [{network: 0.0.0.0, netmask: 0.0.0.0, gateway: 192.0.2.1}]}]`
		nics   = `nics: [{name: eno2, mac: "02:00:00:00:0a:02"}]`
		bond   = "bond:{macs:[02:00:00:00:0a:01,02:00:00:00:0a:02],mode:802.3ad},"
		start  = "{address:192.0.2.7,network:{prefixLength:24,gateway:192.0.2.1,nameservers:[192.0.2.53],"
	)
	for name, c := range map[string]struct {
		data, hardware, want string
		warnings             []string
	}{
		"OpenStack":           {links + ", " + static, nics, start + bond + "vlan:41}}", nil},
		"a bond without MACs": {links + ", " + static, "", start + "vlan:41}}", []string{"network data links.bond_links is dropped"}},
		"DHCP":                {links + ", networks: [{id: n, type: ipv4_dhcp, link: tagged}]", nics, "{network:{nameservers:[192.0.2.53]," + bond + "vlan:41}}", nil},
		"nmstate": {`interfaces: [{name: eno1, mac-address: "02:00:00:00:0A:01", ipv4: {enabled: false, address: [{ip: 192.0.2.9}]}},
      {name: bond0, link-aggregation: {mode: 802.3ad, port: [eno1, eno2]}},
      {name: v, mtu: 9000, vlan: {base-iface: bond0, id: 41}, ipv4: {address: [{ip: 192.0.2.7, prefix-length: 24}]}}],
      routes: {config: [{destination: "::/0", next-hop-address: "fe80::1", next-hop-interface: v}, {destination: 10.0.0.0/8},
      {destination: 0.0.0.0/0, next-hop-address: 192.0.2.1, next-hop-interface: v}]}, dns-resolver: {config: {server: [192.0.2.53]}}`,
			nics, start + bond + "vlan:41}}", []string{"interfaces.mtu is dropped", "only a default route"}},
		"a template":      {`networks: [{id: n, ip_address: "${IP}"}]`, "", "{}", []string{"line 7: network data networks.ip_address is dropped"}},
		"links in a ring": {`links: [{id: a, type: vlan, vlan_link: a}], networks: [{link: a, ip_address: 192.0.2.7}]`, "", "{address:192.0.2.7}", nil},
		"not YAML":        {"[", "", "{}", []string{"spec.networkData.name is dropped"}},
	} {
		t.Run(name, func(t *testing.T) {
			secret := "\n\n\n\n\n---\nkind: Secret\nmetadata: {name: net}\nstringData:\n  networkData: |\n    {" + c.data + "}\n"
			expectHost(t, mustRead(t, "a.yaml", bareMetalHost("h1", "networkData: {name: net}", c.hardware), "b.yaml", secret), c.want, c.warnings...)
		})
	}
}

func TestWhatWasMerelyObservedRefusesNothing(t *testing.T) {
	const stale = "nics: [{name: eth0, ip: 198.51.100.7}]"
	inventory := mustRead(t, "in.yaml", bareMetalHost("one", "", stale)+bareMetalHost("two", "", stale+", ramMebibytes: lots"))
	expectHost(t, inventory, "{}", "and 1 more: BareMetalHost status.hardware.nics.ip is dropped", "status.hardware.ramMebibytes is dropped")

	inventory = mustRead(t, "a.csv", "name,ip\ndeclared,198.51.100.7", "b.yaml", bareMetalHost("two", "", stale))
	if expectHost(t, inventory, "{address:198.51.100.7}", "nics.ip is dropped"); inventory.Hosts[1].Spec.Address != "" {
		t.Errorf("%+v", inventory.Hosts[1])
	}
}

func TestAPlaceholderForASecretsName(t *testing.T) {
	inventory := mustRead(t, "in.yaml", bareMetalHost("one", `bmc: {address: "ipmi://192.0.2.1", credentialsName: fill me in}`, ""))
	if expectHost(t, inventory, "{}", "spec.bmc.credentialsName is dropped", "no credentials"); inventory.Hosts[0].Spec.BMC.Credentials.Name != "one-bmc" {
		t.Errorf("%+v", inventory.Hosts[0].Spec.BMC)
	}
}
