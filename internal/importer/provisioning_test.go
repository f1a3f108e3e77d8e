package importer

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

// provisioning is a host's spec without its BMC, as JSON without quotes.
func provisioning(host *api.Host) string {
	spec := host.Spec
	spec.BMC = nil
	encoded, _ := json.Marshal(spec)
	return strings.ReplaceAll(string(encoded), `"`, "")
}

// expectHost checks the first host, and that there is one warning for each of the texts and no other.
func expectHost(t *testing.T, inventory *Inventory, want string, warnings ...string) {
	t.Helper()
	if got := provisioning(inventory.Hosts[0]); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	all := strings.Join(inventory.Warnings, "\n")
	if expectOnce(t, all, warnings...); len(inventory.Warnings) != len(warnings) {
		t.Errorf("wanted %d warnings, got:\n%s", len(warnings), all)
	}
}

func TestColumnsForInstalling(t *testing.T) {
	const want = "{address:192.0.2.7,boot:{mac:02:00:00:00:0a:01},os:{image:debian-13,disk:{serial:S1}}," +
		"network:{prefixLength:24,gateway:192.0.2.1,nameservers:[192.0.2.53,2001:db8::53],bond:{macs:[02:00:00:00:0a:01,02:00:00:00:0a:02],mode:802.3ad},vlan:41}}"
	for _, table := range []string{
		"name,address,mac,prefix,gateway,nameservers,vlan,bond,bond mode,disk serial,image\n" +
			"h1,192.0.2.7,02:00:00:00:0a:01,24,192.0.2.1,192.0.2.53|2001:db8::53,41,02:00:00:00:0a:01 02:00:00:00:0a:02,802.3ad,S1,debian-13",
		"Host;IP;PXE MAC;Subnet Mask;Default GW;DNS;VLAN ID;Bond MACs;Bonding Mode;Root Disk Serial Number;OS Image\n" +
			"h1;192.0.2.7;0200.0000.0A01;255.255.255.0;192.0.2.1;192.0.2.53, 2001:db8::53;41,0;020000000A01, 2:0:0:0:a:2;LACP;S1;debian-13",
		"name,address,boot mac,gateway,dns,vlan,bond,bond mode,disk serial,image\n" +
			`h1,192.0.2.7/24,02-00-00-00-0A-01,192.0.2.1,"192.0.2.53,2001:db8::53",VLAN 41,02:00:00:00:0a:01|02:00:00:00:0a:02,4,S1,debian-13`,
	} {
		inventory := mustRead(t, "in.csv", table)
		if expectHost(t, inventory, want); len(inventory.Hosts[0].Labels) > 0 {
			t.Error(inventory.Hosts[0].Labels)
		}
	}
	expectHost(t, mustRead(t, "in.csv", "name,Boot Method\nh1,PXE"), "{boot:{method:network}}")
}

func TestAFaultInAnOptionalColumnIsAWarningThatNamesIt(t *testing.T) {
	for _, c := range []struct{ columns, cells, network, warning string }{
		{"MAC Address", "5.254E+11", "", `"MAC Address" is dropped: "5.254E+11" is not a network card's address, such as 52:54:00:12:34:56; if a spreadsheet`},
		{"mac", "192.168.100.101", "", `"mac" is dropped`},
		{"Netmask", "255.0.255.0", "", `"Netmask" is dropped`},
		{"subnet", "198.51.100.0/24", "", `"subnet" is dropped`},
		{"prefix", "24", ",network:{prefixLength:24}", "there is no gateway"},
		{"prefix,GW", "24,198.51.100.1", ",network:{prefixLength:24}", `"GW" is dropped: "198.51.100.1" is not a router's address in 192.0.2.0/24`},
		{"gateway", "192.0.2.1", "", "goes with a static address"},
		{"dns", "ns1|192.0.2.53", ",network:{nameservers:[192.0.2.53]}", `"ns1" is not an IP address`},
		{"vlan", "4095", "", `"vlan" is dropped`},
		{"vlan", "1.000", "", `"vlan" is dropped`},
		{"bond", "02:00:00:00:0a:01|020000000a01", "", `"bond" is dropped`},
		{"bond,bond mode", "02:00:00:00:0a:01,fast", "", "gets no bond"},
		{"boot method", "usb", "", `"boot method" is dropped`},
		{"image", "Debian 13", "", `"image" is dropped`},
		{"disk serial", "1.23457E+17", "", "has lost digits"},
		{"labels", "gold", "", `a part of the column "labels" is dropped`},
	} {
		expectHost(t, mustRead(t, "in.csv", "name,ip,"+c.columns+"\nh1,192.0.2.7,"+c.cells), "{address:192.0.2.7"+c.network+"}", c.warning)
	}
	expectHost(t, mustRead(t, "in.csv", "name,mac\nh1,02:00:00:00:0a:01\nh2,020000000A01"), "{}", "line 2: the column", "line 3: the column")
}

func TestEKSAnywhere(t *testing.T) {
	inventory := mustRead(t, "hardware.csv", "hostname,bmc_ip,bmc_username,bmc_password,mac,ip_address,netmask,gateway,nameservers,labels,disk\n"+
		"n1,192.0.2.111,root,secret,02:00:00:00:0A:01,192.0.2.11,255.255.255.128,192.0.2.1,192.0.2.53|192.0.2.54,type=cp|example.com/rack=r1,/dev/sda\n"+
		"n2,,,,,,,,,,ssd\n")
	expectHost(t, inventory, "{address:192.0.2.11,boot:{mac:02:00:00:00:0a:01},network:{prefixLength:25,gateway:192.0.2.1,nameservers:[192.0.2.53,192.0.2.54]}}",
		`"disk" is dropped: "/dev/sda" may be another disk after a reboot`)
	if one, two := inventory.Hosts[0].Labels, inventory.Hosts[1].Labels; !maps.Equal(one, map[string]string{"type": "cp", "example.com/rack": "r1"}) || two["disk"] != "ssd" {
		t.Error(one, two)
	}
}

const netBox = `Name,Status,Tenant,Site,Location,Rack,Role,Manufacturer,Type,IP Address,ID,IPv4 Address,OOB IP
s1,Active,,ams,,r1,Rack Server,Acme,R1,2001:db8::1/64,1,192.0.2.1/24,192.0.2.101/24
leaf 1,Active,,ams,,r1,ToR Switch,Acme,S1,192.0.2.1/24,2,192.0.2.1/24,
leaf 2,Active,,ams,,r1,ToR Switch,Acme,S1,,3,,
,Active,,ams,,r1,Patch Panel,Acme,P1,,4,,
con1,Active,,ams,,r1,Console Server,Acme,C1,,5,,
s2,Failed,,ams,,r1,Server,Acme,R1,,6,,
,Planned,,ams,,r1,Server,Acme,R1,,7,,
db1,Active,,ams,,r1,Database,Acme,R1,,8,,
`

func TestNetBox(t *testing.T) {
	inventory := mustRead(t, "netbox_devices.csv", netBox)
	expectHost(t, inventory, "{address:192.0.2.1}", `passed over 5 of the rows, whose roles are not those of servers: 1 "Console Server", 1 "Database", 1 "Patch Panel", 2 "ToR Switch"`,
		"no labels: Status, ID, IPv4 Address", "no credentials", `"Role" is respelt`, "status is failed", "without a name")
	if hosts := inventory.Hosts; len(hosts) != 2 || hosts[0].Spec.BMC.Address != "192.0.2.101" || hosts[0].Labels["rack"] != "r1" || len(hosts[0].Labels) != 5 || !hosts[1].Spec.Unschedulable {
		t.Errorf("%+v", hosts)
	}
	if picked, err := read(Options{Roles: []string{"database"}}, "in.csv", netBox); err != nil || len(picked.Hosts) != 1 || picked.Hosts[0].Name != "db1" {
		t.Errorf("--role gave %+v, %v", picked, err)
	}
	if _, err := read(Options{Roles: []string{"none"}}, "in.csv", netBox); err == nil || !strings.Contains(err.Error(), "passed over 8") {
		t.Error(err)
	}
	reordered := mustRead(t, "in.csv", "IPv4 Address,IP Address,Name,Role,Status,Site,Tenant,Type\n,2001:db8::1/64,s1,Server,,,,")
	if host := reordered.Hosts[0]; host.Spec.Address != "2001:db8::1" || len(host.Labels) != 1 {
		t.Errorf("%+v", host)
	}
	if plain := mustRead(t, "in.csv", "name,role,site,status\nh1,cp,ams,new"); len(plain.Hosts) != 1 {
		t.Error("a plain table was taken for NetBox's")
	}
}
