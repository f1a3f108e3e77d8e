package xds

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// managersName is the service of the managers. Every other name has a slash in it.
const managersName = "managers"

// service is one port and its backends. It becomes an Envoy cluster, its endpoints and perhaps a listener, all under its name.
type service struct {
	name     string
	protocol api.Protocol
	// checked backends answer /readyz over HTTPS.
	checked  bool
	backends []netip.AddrPort
	// listen is invalid if the Envoy does not listen for it.
	listen netip.AddrPort
	scope  api.Scope
}

// affectsServices reports whether a change is to a record that services reads.
func affectsServices(change store.Change) bool {
	switch change.Kind {
	case record.Clusters.Kind, record.Publications.Kind, record.SiteSettings.Kind, record.Members.Kind:
		return true
	}
	return false
}

func services(view store.View, selection Selection, managers []netip.AddrPort) []service {
	all := []service{{name: managersName, protocol: api.TCP, checked: true, backends: managers, listen: selection.Managers, scope: api.ScopePublic}}
	for cluster := range record.Clusters.All(view) {
		address, selected := selection.Clusters[store.KeyOf(cluster)]
		if !selected && len(selection.Clusters) > 0 {
			continue
		}
		for _, s := range servicesOf(view, cluster, address) {
			if s.protocol == api.TCP && clash(s.listen, selection.Managers) {
				s.listen = netip.AddrPort{}
			}
			all = append(all, s)
		}
	}
	return all
}

func clash(a, b netip.AddrPort) bool {
	return a.Port() == b.Port() && (a.Addr() == b.Addr() || a.Addr().IsUnspecified() || b.Addr().IsUnspecified())
}

func servicesOf(view store.View, cluster *api.Cluster, listen netip.Addr) []service {
	key, network := store.KeyOf(cluster), &cluster.InEffect().Network
	apiServers := service{
		name: key + "/api", protocol: api.TCP, checked: true,
		listen: netip.AddrPortFrom(listen, uint16(network.APIPort())), scope: cmp.Or(network.Endpoint.Scope, api.ScopePublic),
	}
	for _, text := range cluster.Status.APIServers {
		if backend, err := netip.ParseAddrPort(text); err == nil {
			apiServers.backends = append(apiServers.backends, backend)
		}
	}
	all := []service{apiServers}
	addPort := func(number uint16, protocol api.Protocol, scope api.Scope) {
		s := service{
			name: fmt.Sprintf("%s/%s-%d", key, strings.ToLower(string(protocol)), number), protocol: protocol,
			listen: netip.AddrPortFrom(listen, number), scope: scope,
		}
		for _, text := range cluster.Status.Addresses {
			if address, err := netip.ParseAddr(text); err == nil {
				s.backends = append(s.backends, netip.AddrPortFrom(address, number))
			}
		}
		all = append(all, s)
	}
	if publication := record.Publications.Get(view, string(cluster.UID)); publication != nil {
		for _, port := range publication.Ports {
			addPort(port.Number, cmp.Or(port.Protocol, api.TCP), port.Scope)
		}
	}
	return all
}
