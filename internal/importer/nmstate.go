package importer

import (
	"cmp"
	"strings"
)

// nmstateNetworks reads network data in nmstate's form. macs are those that inspection found, by the cards' names.
func nmstateNetworks(data node, macs map[string]string) (all []network) {
	gateways := map[[2]string]value{}
	var others []node
	for _, route := range data.get("routes").get("config").items() {
		destination, family := route.get("destination").text(), "ipv4"
		if strings.Contains(destination, ":") {
			family = "ipv6"
		}
		if key := [2]string{route.get("next-hop-interface").text(), family}; isDefaultRoute(destination) {
			gateways[key] = cmp.Or(gateways[key], route.get("next-hop-address").value())
		} else {
			others = append(others, route)
		}
	}
	for _, link := range data.get("interfaces").items() {
		for _, family := range []string{"ipv4", "ipv6"} {
			name, settings := link.get("name").text(), link.get(family)
			gateway, routed := gateways[[2]string{name, family}]
			add := func(address, prefix, gateway value) {
				all = append(all, network{id: name, address: address, defaultRoute: routed, uplink: func() uplink {
					for _, route := range others {
						route.drop("Muster sets only a default route")
					}
					u := nmstateLink(data, link, macs)
					u.prefix, u.gateway, u.nameservers = prefix, gateway, data.get("dns-resolver").get("config").get("server").values()
					return u
				}})
			}
			if enabled := settings.get("enabled").optionalFlag(); enabled != nil && !*enabled {
				continue
			}
			for _, address := range settings.get("address").items() {
				add(address.get("ip").value(), address.get("prefix-length").value(), gateway)
			}
			if settings.get("dhcp").flag() {
				add(value{}, value{}, value{})
			}
		}
	}
	return all
}

// nmstateLink follows an interface through its VLAN and its bond to the cards.
func nmstateLink(data, link node, macs map[string]string) (u uplink) {
	named := indexBy(data.get("interfaces"), "name")
	dropMTU(link)
	if vlan := link.get("vlan"); vlan.present() {
		u.vlan, link = vlan.get("id").value(), named(vlan.get("base-iface").text())
	}
	link.get("bridge").drop("Muster sets up a card, a bond or a VLAN; check spec.network before installing the host")
	bond := link.get("link-aggregation")
	u.bondMode, u.bond = bond.get("mode").value(), bond.get("port", "ports", "slaves").values()
	for i, member := range u.bond {
		u.bond[i].text = cmp.Or(named(member.text).get("permanent-mac-address", "mac-address").text(), macs[member.text])
	}
	return u
}
