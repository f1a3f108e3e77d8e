package importer

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/api"
)

// network is one address of a BareMetalHost, under an OpenStack network's id or an interface's name. One that uses DHCP has none.
type network struct {
	id           string
	address      value
	defaultRoute bool
	// uplink is nil for an address that inspection found. It is called only for the network that is chosen.
	uplink func() uplink
}

func isDefaultRoute(destination string) bool {
	return slices.Contains([]string{"0.0.0.0", "0.0.0.0/0", "::", "::/0"}, destination)
}

// readNetworkData returns an absent node if the host has none that can be read.
func (r *reader) readNetworkData(spec node, namespace string) node {
	name := spec.get("networkData").get("name")
	if other := spec.get("preprovisioningNetworkDataName"); other.text() != "" && name.text() == "" {
		name = other
	}
	none := r.rootNode("", &yaml.Node{Tag: "!!null"})
	ref := api.SecretRef{Name: name.text(), Namespace: cmp.Or(spec.get("networkData").get("namespace").text(), namespace)}
	if ref.Name == "" {
		return none
	}
	var root yaml.Node
	switch s := r.useSecret(ref); {
	case s == nil:
		r.warn(name.at(), "the input lacks the Secret that %s names; name its file too, or the agent will find the address", name.value().field)
	case s.text("networkData")+s.text("value") == "":
		r.warn(s.at, "%s is dropped: its Secret needs the key networkData or value", name.value().field)
	case yaml.Unmarshal([]byte(cmp.Or(string(s.data["networkData"]), string(s.data["value"]))), &root) != nil,
		len(root.Content) == 0, root.Content[0].Kind != yaml.MappingNode, checkStructure(&root) != nil:
		r.warn(s.at, "%s is dropped: its Secret holds network data in neither OpenStack's nor nmstate's form", name.value().field)
	default:
		data := r.rootNode(s.at.file, root.Content[0]).optional()
		data.doc.kind, data.doc.line = "network data", s.at.line
		return data
	}
	return none
}

// setNetwork takes the host's network data, and failing an address there, one that inspection found.
func (r *reader) setNetwork(m *machine, data, nics node) {
	var observed []network
	macs := map[string]string{}
	for _, nic := range nics.items() {
		macs[nic.get("name").text()] = nic.get("mac").text()
		observed = append(observed, network{id: nic.get("name").text(), address: nic.get("ip").value()})
	}
	wanted := r.sipNetworks
	if r.options.Network != "" {
		wanted = []string{r.options.Network}
	}
	declared := append(openStackNetworks(data, macs), nmstateNetworks(data, macs)...)
	static := r.addressed(declared)
	dynamic := slices.DeleteFunc(declared, func(n network) bool { return n.address.text != "" })
	if named := among(dynamic, wanted); len(named) > 0 && len(among(static, wanted)) == 0 {
		r.setUplink(m, named[0].uplink())
		return
	}
	if len(static) == 0 {
		static = r.addressed(observed)
	}
	chosen, found := r.chooseNetwork(m, static, wanted)
	if found {
		r.setAddress(m, chosen.address.at, chosen.address.text)
	}
	if chosen.uplink != nil {
		r.setUplink(m, chosen.uplink())
	} else if m.observed = chosen.address; len(dynamic) > 0 {
		r.setUplink(m, dynamic[0].uplink())
	}
}

func (r *reader) addressed(networks []network) (valid []network) {
	for _, n := range networks {
		if _, ok := parseAddress(n.address.text); ok {
			valid = append(valid, n)
		} else if n.address.text != "" {
			r.reject(n.address, "is not a host's IP address")
		}
	}
	return valid
}

func among(networks []network, ids []string) []network {
	return slices.DeleteFunc(slices.Clone(networks), func(n network) bool { return !slices.Contains(ids, n.id) })
}

func (r *reader) chooseNetwork(m *machine, networks []network, wanted []string) (chosen network, found bool) {
	if len(networks) == 0 {
		return chosen, false
	}
	var ids []string
	for _, n := range networks {
		ids = append(ids, n.id)
	}
	ids = slices.Compact(ids)
	if named := among(networks, wanted); len(named) > 0 {
		networks = named
	} else if len(wanted) > 0 {
		r.fault(m.at, "host %.80q has no address on the network %.80q; pick one of %.300s with --network", m.host.Name, wanted[0], strings.Join(ids, ", "))
		return chosen, false
	}
	chosen = slices.MinFunc(networks, func(a, b network) int { return a.rank() - b.rank() })
	if slices.ContainsFunc(networks, func(n network) bool { return n.id != chosen.id }) {
		r.warn(m.at, "the address is taken from the network %.80q; --network picks another of %.300s", chosen.id, strings.Join(ids, ", "))
	}
	return chosen, true
}

// rank puts IPv4 first, and then networks with a default route.
func (n network) rank() (rank int) {
	if strings.Contains(n.address.text, ":") {
		rank += 2
	}
	if !n.defaultRoute {
		rank++
	}
	return rank
}
