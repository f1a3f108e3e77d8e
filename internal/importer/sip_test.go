package importer

import (
	"encoding/json"
	"strings"
	"testing"
)

const sipKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA ann"

const sipCurrent = `
kind: SIPCluster
metadata: {name: shop, namespace: team}
spec:
  nodes:
    ControlPlane: &group
      labelSelector: {matchExpressions: [{key: size, operator: In, values: [s, m]}]}
      topologyKey: row
      count: {active: 3, standby: 1}
    Worker:
      <<: *group
      labelSelector: {size: l}
  services:
    jumpHost: [{nodePort: 2200, sshAuthorizedKeys: [` + sipKey + `, torn]}, {nodePort: 2201}]
    loadBalancerControlPlane: [{nodePort: 7443, image: proxy, nodeInterfaceId: boot}]
    loadBalancerWorker: [{nodePortRange: {start: 30002, end: 30011}}]
`

const sipEarliest = `
kind: SIPCluster
metadata: {name: ignored}
spec:
  config: {cluster-name: Shop}
  nodes:
    master: {vm-flavor: size=s, scheduling-constraints: [per-node, per-rack], count: {active: 1}}
  infra:
    loadbalancer: {nodePorts: [7443, 7444, 7445]}
    jumppod: {nodePorts: [7022]}
    authpod: {image: auth}
`

const sipBetween = `
kind: SIPCluster
metadata: {name: ignored}
spec:
  clusterName: shop
  nodes:
    ControlPlane: {vmFlavor: size=s, spreadTopology: PerHost, count: {active: 1}}
  infra:
  - {serviceType: loadbalancer, nodePort: 7443}
`

func TestSIPClusters(t *testing.T) {
	const port = `"network":{"endpoint":{"port":7443}}}`
	const small = `{"controlPlane":{"count":1,"selector":{"matchLabels":{"size":"s"}},`
	for _, c := range []struct {
		input, spec string
		warnings    []string
	}{
		{
			sipCurrent,
			`{"controlPlane":{"count":3,"standby":1,"selector":{"matchExpressions":[{"key":"size","operator":"In","values":["s","m"]}]},"spread":{"key":"row","max":1}},` +
				`"workers":[{"name":"workers","count":3,"standby":1,"selector":{"matchLabels":{"size":"l"}},"spread":{"key":"row","max":1}}],` +
				`"gateways":{"count":0,"ports":[{"from":30002,"to":30011}]},"jumpHost":{"authorizedKeys":["` + sipKey + `"],"port":2200},` + port,
			[]string{"must be a public key", "one jump host", "loadBalancerControlPlane.image"},
		},
		{sipEarliest, small + `"spread":{"key":"sip.airshipit.org/rack","max":1}},` + port, []string{"per-node is dropped", "nobody could log in", "nodePorts", "authpod"}},
		{sipBetween, small + `"spread":{"key":"sip.airshipit.org/server","max":1}},` + port, nil},
	} {
		inventory := mustRead(t, "in.yaml", c.input)
		cluster := inventory.Clusters[0]
		if spec, _ := json.Marshal(cluster.Spec); cluster.Name != "shop" || string(spec) != c.spec {
			t.Errorf("%s:\ngot  %s\nwant %s", cluster.Name, spec, c.spec)
		}
		expectOnce(t, strings.Join(inventory.Warnings, "\n"), c.warnings...)
		if len(inventory.Warnings) != len(c.warnings) {
			t.Errorf("warnings: %q", inventory.Warnings)
		}
	}
}
