package dns

import (
	"net/netip"
	"os"

	"github.com/miekg/dns"
)

// resolverFiles are the host's own, then those in which local stubs name the resolvers behind them.
var resolverFiles = []string{
	"/etc/resolv.conf",
	"/run/systemd/resolve/resolv.conf",
	"/run/NetworkManager/no-stub-resolv.conf",
	"/run/dnsmasq/resolv.conf",
}

// ResolvConf returns the path of the file that names the host's real resolvers, for the kubelet.
// A stub on a loopback address is of no use to a pod, which has a loopback of its own.
func ResolvConf() string { return realFile(resolverFiles) }

// HostResolvers returns the host's real resolvers.
func HostResolvers() []netip.Addr { return resolversIn(ResolvConf()) }

func realFile(candidates []string) string {
	for _, path := range candidates {
		if len(resolversIn(path)) > 0 {
			return path
		}
	}
	if _, err := os.Stat(candidates[0]); err != nil {
		return os.DevNull
	}
	return candidates[0]
}

// hostResolvers returns addresses with ports. It leaves out own, to which forwarding would loop.
func hostResolvers(candidates []string, own netip.Addr) (resolvers []string) {
	for _, address := range resolversIn(realFile(candidates)) {
		if address != own {
			resolvers = append(resolvers, netip.AddrPortFrom(address, Port).String())
		}
	}
	return resolvers
}

func resolversIn(path string) (addresses []netip.Addr) {
	config, err := dns.ClientConfigFromFile(path)
	if err != nil {
		return nil
	}
	for _, server := range config.Servers {
		if address, err := netip.ParseAddr(server); err == nil && !address.IsLoopback() && !address.IsUnspecified() {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
