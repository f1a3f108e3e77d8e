package importer

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/api"
)

// network is one address of a BareMetalHost, under an OpenStack network's id or an interface's name.
type network struct {
	id, address  string
	defaultRoute bool
	at           place
}

type networkData struct {
	Networks []struct {
		ID      string
		Address string `yaml:"ip_address"`
		Routes  []struct{ Network string }
	}
	Interfaces []struct {
		Name       string
		IPv4, IPv6 struct{ Address []struct{ IP string } }
	}
	Routes struct {
		Config []struct {
			Destination string
			Interface   string `yaml:"next-hop-interface"`
		}
	}
}

func isDefaultRoute(destination string) bool {
	return slices.Contains([]string{"0.0.0.0", "0.0.0.0/0", "::", "::/0"}, destination)
}

func (d *networkData) networks(at place) (all []network) {
	for _, n := range d.Networks {
		routed := slices.ContainsFunc(n.Routes, func(route struct{ Network string }) bool { return isDefaultRoute(route.Network) })
		all = append(all, network{n.ID, trim(n.Address), routed, at})
	}
	for _, i := range d.Interfaces {
		routed := false
		for _, route := range d.Routes.Config {
			routed = routed || route.Interface == i.Name && isDefaultRoute(route.Destination)
		}
		for _, a := range slices.Concat(i.IPv4.Address, i.IPv6.Address) {
			all = append(all, network{i.Name, trim(a.IP), routed, at})
		}
	}
	return slices.DeleteFunc(all, func(n network) bool { return n.address == "" })
}

// networksOf reads the host's network data, or failing that the interfaces that inspection found.
func (r *reader) networksOf(spec, hardware node, namespace string) (all []network) {
	ref := api.SecretRef{
		Name:      cmp.Or(spec.get("networkData").get("name").text(), spec.get("preprovisioningNetworkDataName").text()),
		Namespace: cmp.Or(spec.get("networkData").get("namespace").text(), namespace),
	}
	if ref.Name != "" {
		var data networkData
		switch s := r.useSecret(ref); {
		case s == nil:
			r.warn(spec.at(), "the input lacks a host's Secret of network data; name its file too, or the agent will find the address")
		case s.text("networkData")+s.text("value") == "":
			r.fault(s.at, "Secret %.80q needs the key networkData or value", ref.Name)
		case yaml.Unmarshal([]byte(cmp.Or(string(s.data["networkData"]), string(s.data["value"]))), &data) != nil:
			r.fault(s.at, "Secret %.80q holds network data in neither OpenStack's nor nmstate's form", ref.Name)
		default:
			all = data.networks(s.at)
		}
	}
	if len(all) > 0 {
		return all
	}
	for _, nic := range hardware.get("nics").items() {
		if address := nic.get("ip").text(); address != "" {
			all = append(all, network{id: nic.get("name").text(), address: address, at: nic.at()})
		}
	}
	return all
}

func (r *reader) chooseAddress(m *machine, networks []network) {
	if len(networks) == 0 {
		return
	}
	var ids []string
	for _, n := range networks {
		ids = append(ids, n.id)
	}
	ids = slices.Compact(ids)
	wanted := r.sipNetworks
	if r.options.Network != "" {
		wanted = []string{r.options.Network}
	}
	named := slices.DeleteFunc(slices.Clone(networks), func(n network) bool { return !slices.Contains(wanted, n.id) })
	if len(named) > 0 {
		networks = named
	} else if len(wanted) > 0 {
		r.fault(m.at, "host %.80q has no address on the network %.80q; pick one of %.300s with --network", m.host.Name, wanted[0], strings.Join(ids, ", "))
		return
	}
	chosen := slices.MinFunc(networks, func(a, b network) int { return a.rank() - b.rank() })
	if slices.ContainsFunc(networks, func(n network) bool { return n.id != chosen.id }) {
		r.warn(m.at, "the address is taken from the network %.80q; --network picks another of %.300s", chosen.id, strings.Join(ids, ", "))
	}
	r.setAddress(m, chosen.at, chosen.address)
}

// rank puts IPv4 first, and then networks with a default route.
func (n network) rank() (rank int) {
	if strings.Contains(n.address, ":") {
		rank += 2
	}
	if !n.defaultRoute {
		rank++
	}
	return rank
}
