//go:build linux

package system

import (
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/muster/muster/internal/protocol"
)

const keyfileDir = "/etc/NetworkManager/system-connections"

func (i *image) setUpNetworkManager() error {
	return errors.Join(
		// It passes over a keyfile that others can read.
		i.putAll(keyfileDir, keyfiles(i.Uplink), 0o600),
		// By default it asks by DHCP on every card that has no keyfile.
		i.put("/etc/NetworkManager/conf.d/90-muster.conf", lines("[main]", "no-auto-default=*"), 0o644),
		i.enable(networkManager, "multi-user.target"),
		i.enable("NetworkManager-wait-online.service", "network-online.target"),
	)
}

// keyfiles stacks the links as networkdFiles does. NetworkManager's mac-address is the permanent one.
func keyfiles(u protocol.Uplink) map[string]string {
	const bare = "\n[ipv4]\nmethod=disabled\n\n[ipv6]\nmethod=ignore\n"
	idOf := func(name string) string { return uuid.NewSHA1(uuid.Nil, []byte("muster-"+name)).String() }
	fileOf := func(name string) string { return "muster-" + name + ".nmconnection" }
	connection := func(name, kind string) string {
		return lines("[connection]", "id=muster-"+name, "uuid="+idOf(name), "type="+kind, "autoconnect-priority=100", "autoconnect-retries=0")
	}
	files, top := map[string]string{}, "card"
	if u.BondMode == "" {
		files[fileOf(top)] = connection(top, "ethernet") + lines("", "[ethernet]", "mac-address="+u.MACs[0])
	} else {
		top = "bond"
		for n, mac := range u.MACs {
			name := fmt.Sprint("card", n)
			files[fileOf(name)] = connection(name, "ethernet") + lines("master="+idOf(top), "slave-type=bond", "", "[ethernet]", "mac-address="+mac)
		}
		files[fileOf(top)] = connection(top, "bond") +
			lines("interface-name="+bondName, "", "[ethernet]", "cloned-mac-address="+u.MACs[0], "", "[bond]", "mode="+u.BondMode, "miimon=100")
	}
	if u.VLAN != 0 {
		files[fileOf(top)] += bare
		files[fileOf("vlan")] = connection("vlan", "vlan") + lines("interface-name="+vlanName(u), "", "[vlan]", fmt.Sprint("id=", u.VLAN), "parent="+idOf(top))
		top = "vlan"
	}
	files[fileOf(top)] += keyfileAddresses(u)
	return files
}

func keyfileAddresses(u protocol.Uplink) string {
	const forever = "2147483647"
	v4, v6 := lines("method=auto", "dhcp-client-id=mac", "dhcp-timeout="+forever, "may-fail=false"), lines("method=auto")
	if u.Address.IsValid() {
		static := lines("method=manual", "address1="+u.Address.String(), "may-fail=false")
		if u.Gateway.IsValid() {
			static += lines("gateway=" + u.Gateway.String())
		}
		if v4 = static; u.Address.Addr().Is6() {
			v4, v6 = lines("method=disabled"), static
		}
	}
	var servers4, servers6 string
	for _, server := range u.Nameservers {
		if server.Is6() {
			servers6 += server.String() + ";"
		} else if !u.Address.Addr().Is6() {
			servers4 += server.String() + ";"
		}
	}
	if servers4 != "" {
		v4 += lines("dns="+servers4, "ignore-auto-dns=true")
	}
	if servers6 != "" {
		v6 += lines("dns="+servers6, "ignore-auto-dns=true")
	}
	return lines("", "[ipv4]") + v4 + lines("", "[ipv6]") + v6
}
