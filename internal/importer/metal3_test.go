package importer

import (
	"strings"
	"testing"
)

const bareMetalHosts = `
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: one, namespace: site, labels: {rack: 1.10}}
spec:
  online: true
  bmc: {address: "idrac-redfish://192.0.2.101", credentialsName: login, disableCertificateVerification: true}
  networkData: {name: openstack}
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: two}
spec:
  online: true
  bmc: {address: 192.0.2.102, credentialsName: elsewhere}
  preprovisioningNetworkDataName: nmstate
  consumerRef: {name: machine}
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: three}
status:
  hardware: {cpu: {count: 8}, ramMebibytes: 2048, nics: [{name: eth1}, {name: boot, ip: 192.0.2.3}]}
`

const hostSecrets = `
---
kind: Secret
metadata: {name: login}
data: {username: cm9vdAo=}
stringData: {password: 0123}
---
kind: Secret
metadata: {name: openstack, namespace: site}
stringData:
  networkData: '{"networks": [{"id": "boot", "ip_address": "198.51.100.1"}, {"id": "main", "ip_address": "192.0.2.1/24", "routes": [{"network": "0.0.0.0"}]}]}'
---
kind: Secret
metadata: {name: nmstate}
stringData:
  value: |
    interfaces:
    - {name: boot, ipv6: {address: [{ip: "2001:db8::2"}]}, ipv4: {address: [{ip: 192.0.2.2}]}}
`

func TestBareMetalHosts(t *testing.T) {
	inventory := mustRead(t, "hosts.yaml", bareMetalHosts, "secrets.yaml", hostSecrets)
	one, two, three := inventory.Hosts[0], inventory.Hosts[1], inventory.Hosts[2]
	if one.Spec.Address != "192.0.2.1" || !one.Spec.BMC.TLS.Insecure || one.Spec.Unschedulable || one.Labels["rack"] != "1.10" {
		t.Errorf("%+v", one)
	}
	if data := inventory.Secrets[0].Data; len(inventory.Secrets) != 1 || string(data["username"]) != "root" || string(data["password"]) != "0123" {
		t.Errorf("%q", data)
	}
	if two.Spec.Address != "192.0.2.2" || !two.Spec.Unschedulable || two.Spec.BMC.Credentials.Name != "elsewhere" {
		t.Errorf("%+v", two)
	}
	if facts := three.Status.Facts; three.Spec.Address != "192.0.2.3" || facts.CPU.Value() != 8 || facts.Memory.String() != "2Gi" {
		t.Errorf("%+v", three)
	}
	expectOnce(t, strings.Join(inventory.Warnings, "\n")+"\n", "and 1 more: BareMetalHost spec.online is dropped", `from the network "main"`, "default/elsewhere", "unschedulable", "dropped")
}

func TestNetworkChoice(t *testing.T) {
	if inventory := mustRead(t, "a.yaml", bareMetalHosts+hostSecrets, "b.yaml", sipCurrent); inventory.Hosts[0].Spec.Address != "198.51.100.1" {
		t.Errorf("nodeInterfaceId was not followed: %+v", inventory.Hosts[0])
	}
	_, err := read(Options{Network: "main"}, "a.yaml", bareMetalHosts+hostSecrets, "b.yaml", sipCurrent)
	if err == nil {
		t.Fatal("no error")
	}
	expectOnce(t, err.Error(), "2 faults", `"two" has no address on the network "main"; pick one of boot`)
}
