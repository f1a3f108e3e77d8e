package importer

import (
	"cmp"
	"slices"
	"strings"
)

// openStackNetworks reads a network_data.json. macs are those that inspection found, by the cards' names.
func openStackNetworks(data node, macs map[string]string) (all []network) {
	for _, n := range data.get("networks").items() {
		routes := n.get("routes").items()
		// Some write ::/0 for a netmask.
		i := slices.IndexFunc(routes, func(route node) bool {
			mask := route.get("netmask").text()
			return isDefaultRoute(route.get("network").text()) && (mask == "" || isDefaultRoute(mask))
		})
		all = append(all, network{id: n.get("id").text(), address: n.get("ip_address").value(), defaultRoute: i >= 0, uplink: func() uplink {
			u := openStackLink(data, n.get("link").text(), macs)
			if u.prefix = n.get("netmask").value(); u.prefix.text == "" && strings.Contains(n.get("ip_address").text(), "/") {
				u.prefix = n.get("ip_address").value()
			}
			u.gateway = n.get("gateway").value()
			for j, route := range routes {
				if j == i {
					u.gateway = route.get("gateway").value()
				} else {
					route.drop("Muster sets only a default route")
				}
			}
			u.nameservers = n.get("dns_nameservers").values()
			for _, service := range slices.Concat(n.get("services").items(), data.get("services").items()) {
				if service.get("type").text() == "dns" {
					u.nameservers = append(u.nameservers, service.get("address").value())
				}
			}
			return u
		}})
	}
	return all
}

// openStackLink follows a link through its VLAN and its bond to the cards.
func openStackLink(data node, id string, macs map[string]string) (u uplink) {
	link := indexBy(data.get("links"), "id")
	dropMTU(link(id))
	if vlan := link(id); vlan.get("type").text() == "vlan" {
		u.vlan, id = vlan.get("vlan_id").value(), vlan.get("vlan_link").text()
	}
	if bond := link(id); bond.get("type").text() == "bond" {
		u.bondMode, u.bond = bond.get("bond_mode").value(), bond.get("bond_links").values()
		for i, member := range u.bond {
			card := link(member.text)
			u.bond[i].text = cmp.Or(card.get("ethernet_mac_address").text(), macs[cmp.Or(card.get("name").text(), member.text)])
		}
	}
	return u
}

// indexBy returns a function that finds a list's item by one of its fields, or else gives an absent node.
func indexBy(list node, key string) func(string) node {
	items := map[string]node{}
	for _, item := range list.items() {
		items[item.get(key).text()] = item
	}
	return func(name string) node { return cmp.Or(items[name], list.child(list.path, nil, list.line)) }
}

func dropMTU(link node) {
	if mtu := link.get("mtu"); mtu.text() != "1500" {
		mtu.drop("Muster leaves a link's MTU as it is")
	}
}
