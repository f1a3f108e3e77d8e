// Package tenant follows what a gateway or an announcer must know of its cluster, and keeps it on disk for when the API is down.
package tenant

import (
	"net/netip"
	"os"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable"
)

// stateFormat is the version of the file that this program writes, and the newest that it reads.
const stateFormat = 1

// State is a cluster as far as forwarding depends on it. Its lists are sorted.
type State struct {
	Services []Service `json:"services,omitempty"`
	// Unready are the names of the Nodes that are not Ready.
	Unready []string `json:"unready,omitempty"`
	// Cordoned are those that take no new pods, and Excluded those that are labelled to stay out of load balancers.
	Cordoned []string `json:"cordoned,omitempty"`
	Excluded []string `json:"excluded,omitempty"`
	// Zone is that of the host's own Node.
	Zone string `json:"zone,omitempty"`
	// Boot names the host's boot in which the API showed this.
	Boot string `json:"boot,omitempty"`
	// Stale is set while the API is not known to answer. Only a host that has a pod of a Service with Local and an address keeps asking.
	Stale bool `json:"-"`
}

// Service is a Service of the cluster.
type Service struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Sources, unless nil, are the only clients that its load balancer admits.
	Sources []netip.Prefix `json:"sources,omitzero"`
	Sticky  bool           `json:"sticky,omitempty"`
	Ports   []Port         `json:"ports"`
	// Addresses are those that its status says it has to itself, and Local is its external traffic policy.
	Addresses []netip.Addr `json:"addresses,omitempty"`
	Local     bool         `json:"local,omitempty"`
	// OfApp is set if its node ports are there only for the gateways.
	OfApp bool `json:"ofApp,omitempty"`
	// SCTPNodePorts are guarded, though SCTP is not forwarded.
	SCTPNodePorts []uint16 `json:"sctpNodePorts,omitempty"`
	// Prefers is its trafficDistribution.
	Prefers string `json:"prefers,omitempty"`
}

// Port is a port of a Service.
type Port struct {
	Name     string       `json:"name,omitempty"`
	Protocol api.Protocol `json:"protocol"`
	Number   uint16       `json:"number"`
	NodePort uint16       `json:"nodePort,omitempty"`
	// Granted is true once the steward has given Number to the Service's load balancer.
	Granted   bool       `json:"granted,omitempty"`
	Endpoints []Endpoint `json:"endpoints,omitempty"`
	// Ending are the pods that still serve while they end. Endpoints has them only if there are no others.
	Ending []Endpoint `json:"ending,omitempty"`
}

// Endpoint is a pod that takes new connections.
type Endpoint struct {
	Address netip.AddrPort `json:"address"`
	Node    string         `json:"node,omitempty"`
	Zone    string         `json:"zone,omitempty"`
}

// NodePortSources returns, unless nil, the only clients from outside the cluster that the Service's node ports admit.
func (s Service) NodePortSources() []netip.Prefix {
	if s.OfApp {
		return []netip.Prefix{}
	}
	return s.Sources
}

// forget leaves out the pods of one node.
func (s *State) forget(node string) {
	isThere := func(e Endpoint) bool { return e.Node == node }
	for _, service := range s.Services {
		for i, port := range service.Ports {
			service.Ports[i].Endpoints, service.Ports[i].Ending = slices.DeleteFunc(port.Endpoints, isThere), slices.DeleteFunc(port.Ending, isThere)
		}
	}
}

// isLocalTo reports whether a node has a pod of a Service with Local and an address of its own.
func (s *State) isLocalTo(node string) bool {
	return slices.ContainsFunc(s.Services, func(service Service) bool {
		return service.Local && len(service.Addresses) > 0 && slices.ContainsFunc(service.Ports, func(port Port) bool {
			return slices.ContainsFunc(slices.Concat(port.Endpoints, port.Ending), func(e Endpoint) bool { return e.Node == node })
		})
	})
}

// Save replaces the file at path.
func (s *State) Save(path string) error {
	return durable.Write(path, durable.Encode(stateFormat, s), 0o600)
}

// Load reads what Save wrote.
func Load(path string) (*State, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	state := &State{}
	if err := durable.Decode(path, content, stateFormat, state); err != nil {
		return nil, err
	}
	return state, nil
}
