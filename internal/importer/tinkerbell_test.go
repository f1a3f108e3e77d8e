package importer

import "testing"

const hardware = `
apiVersion: tinkerbell.org/v1alpha1
kind: Hardware
metadata: {name: t1, namespace: tink, labels: {type: cp, note: two words}}
spec:
  bmcRef: {apiGroup: bmc.tinkerbell.org, kind: Machine, name: bmc1}
  disks: [{device: /dev/disk/by-id/nvme-eui.0025}]
  interfaces:
  - dhcp: {mac: "02:00:00:00:0a:02", iface_name: eno2, ip: {address: 198.51.100.7}}
  - netboot: {allowPXE: true}
    dhcp: {mac: "02:00:00:00:0a:01", hostname: t1, vlan_id: "41", name_servers: [192.0.2.53], ip: {address: 192.0.2.7, netmask: 255.255.255.0, gateway: 192.0.2.1}}
`

func rufio(connection string) string {
	return `---
apiVersion: bmc.tinkerbell.org/v1alpha1
kind: Machine
metadata: {name: bmc1, namespace: tink}
spec: {connection: {authSecretRef: {name: login, namespace: vault}, insecureTLS: true, ` + connection + `}}
---
kind: Secret
metadata: {name: login, namespace: vault}
stringData: {username: root, password: secret}
`
}

func TestHardware(t *testing.T) {
	const want = "{address:192.0.2.7,boot:{mac:02:00:00:00:0a:01},os:{disk:{wwn:eui.0025}},network:{prefixLength:24,gateway:192.0.2.1,nameservers:[192.0.2.53],vlan:41}}"
	for connection, address := range map[string]string{
		"host: 192.0.2.107, port: 623":                                  "ipmi://192.0.2.107",
		`host: "2001:db8::7", port: 6230`:                               "ipmi://[2001:db8::7]:6230",
		"host: b1, port: 623, providerOptions: {redfish: {port: 8443}}": "redfish://b1:8443",
		"host: b1, providerOptions: {preferredOrder: [gofish]}":         "redfish://b1",
	} {
		inventory := mustRead(t, "a.yaml", hardware, "b.yaml", rufio(connection))
		expectHost(t, inventory, want, "metadata.labels.note is dropped", "one interface of several")
		bmc := inventory.Hosts[0].Spec.BMC
		if bmc.Address != address || bmc.TLS.Insecure != (address[0] == 'r') || string(inventory.Secrets[0].Data["password"]) != "secret" || inventory.Hosts[0].Labels["type"] != "cp" {
			t.Errorf("%s: got %+v", connection, bmc)
		}
	}
	inventory, err := read(Options{Network: "eno2"}, "a.yaml", hardware)
	if err != nil {
		t.Fatal(err)
	}
	expectHost(t, inventory, "{address:198.51.100.7,boot:{mac:02:00:00:00:0a:01},os:{disk:{wwn:eui.0025}}}", "labels.note", "one interface", `spec.bmcRef.name is dropped: "bmc1" names no Rufio Machine`)
}
