package importer

import (
	"cmp"
	"net"
	"slices"
	"strings"
)

// ownerLabel is on Hardware that Cluster API has given to a machine.
const ownerLabel = "v1alpha1.tinkerbell.org/ownerName"

// rufioMachine is the BMC of a piece of Hardware.
type rufioMachine struct {
	object    node
	namespace string
	used      bool
}

func (r *reader) readRufioMachine(object node) {
	name, namespace := readMetadata(object)
	machine := &rufioMachine{object: object, namespace: namespace}
	r.rufioMachines = append(r.rufioMachines, machine)
	r.rufioByName[name] = append(r.rufioByName[name], machine)
}

func (r *reader) readHardware(object node) {
	name, namespace := readMetadata(object)
	m := r.newMachine(object.at(), name)
	r.readLabels(m, object)
	if m.host.Labels[ownerLabel] != "" {
		m.host.Spec.Unschedulable = true
		r.warn(m.at, "host %.80q is marked unschedulable, as something else uses it (the label %s); uncordon it once it is free", m.host.Name, ownerLabel)
	}
	spec := object.get("spec")
	r.readBMCRef(m, spec.get("bmcRef").optional(), namespace)
	r.readInterfaces(m, spec.get("interfaces").optional())
	// By custom the first disk takes the system.
	if disks := spec.get("disks").optional().items(); len(disks) > 0 {
		r.setDevice(m, disks[0].get("device").value())
		spec.get("disks").skip()
	}
	object.dropUnread()
}

// readInterfaces takes the one that --network names, or else the first that may boot from the network, or else the first.
func (r *reader) readInterfaces(m *machine, list node) {
	cards := list.items()
	if len(cards) == 0 {
		return
	}
	boot := max(slices.IndexFunc(cards, func(card node) bool { return card.get("netboot").get("allowPXE").flag() }), 0)
	r.setBootMAC(m, cards[boot].get("dhcp").get("mac").value())
	chosen := boot
	if wanted := r.options.Network; wanted != "" && len(cards) > 1 {
		if chosen = slices.IndexFunc(cards, func(card node) bool { return card.get("dhcp").get("iface_name").text() == wanted }); chosen < 0 {
			r.fault(m.at, "host %.80q has no interface whose dhcp.iface_name is %.80q; correct or leave out --network", m.host.Name, wanted)
			return
		}
	}
	for i, card := range cards {
		if i != chosen {
			card.drop("Muster sets up one interface of several; --network picks it by dhcp.iface_name")
		}
	}
	dhcp := cards[chosen].get("dhcp")
	ip := dhcp.get("ip")
	r.setAddress(m, ip.at(), ip.get("address").text())
	r.setUplink(m, uplink{prefix: ip.get("netmask").value(), gateway: ip.get("gateway").value(), vlan: dhcp.get("vlan_id").value(), nameservers: dhcp.get("name_servers").values()})
	m.host.Status.Facts.Architecture = architectures[dhcp.get("arch").text()]
	ip.get("family").skip()
	dhcp.get("mac").skip()
	if name := dhcp.get("hostname"); !strings.EqualFold(name.text(), m.host.Name) {
		name.drop("the Host is called by metadata.name")
	}
}

func (r *reader) readBMCRef(m *machine, ref node, namespace string) {
	name := ref.get("name")
	ref.skip()
	if name.text() == "" {
		return
	}
	machines := r.rufioByName[name.text()]
	i := slices.IndexFunc(machines, func(c *rufioMachine) bool { return c.namespace == namespace || c.namespace == "" || namespace == "" })
	if i < 0 {
		r.reject(name.value(), "names no Rufio Machine of the input, so the host has no BMC; name its file too")
		return
	}
	machine := machines[i]
	machine.used = true
	connection := machine.object.get("spec").get("connection")
	host, secret, providers := connection.get("host"), connection.get("authSecretRef"), connection.get("providerOptions").optional()
	if host.text() == "" || providers.get("rpc", "intelAMT").present() && !providers.get("redfish", "ipmitool").present() {
		connection.drop("Muster needs the host of a BMC that speaks Redfish or IPMI")
		return
	}
	r.setBMC(m, host.at(), rufioAddress(connection, providers))
	m.setInsecure(connection.get("insecureTLS").flag())
	r.useCredentials(m, secret.get("name"), cmp.Or(secret.get("namespace").text(), machine.namespace, namespace))
	machine.object.dropUnread()
}

// rufioAddress picks one protocol, where Rufio tries them all: Redfish if the Machine says anything for it, and otherwise IPMI.
func rufioAddress(connection, providers node) string {
	host, port := connection.get("host").text(), connection.get("port").text()
	if strings.Contains(host, "://") {
		return host
	}
	first := ""
	if order := providers.get("preferredOrder").values(); len(order) > 0 {
		first = strings.ToLower(order[0].text)
	}
	scheme := "ipmi://"
	if first == "gofish" || first != "ipmitool" && (providers.get("redfish").present() || port == "443") {
		scheme, port = "redfish://", providers.get("redfish").get("port").text()
	} else {
		port = cmp.Or(providers.get("ipmitool").get("port").text(), port)
	}
	if _, _, err := net.SplitHostPort(host); err != nil && !slices.Contains([]string{"", "0", "443", "623"}, port) {
		host = net.JoinHostPort(strings.Trim(host, "[]"), port)
	}
	return scheme + host
}

func (r *reader) dropUnusedMachines() {
	for _, machine := range r.rufioMachines {
		if !machine.used {
			r.warn(machine.object.at(), "a Rufio Machine that no Hardware names in spec.bmcRef is dropped")
		}
	}
}
