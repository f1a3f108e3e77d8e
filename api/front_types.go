package api

// EndpointMode is a way to reach a cluster's API.
type EndpointMode string

// The endpoint modes.
const (
	// EndpointFloating is an address from an endpoints Pool, which moves when its holder dies.
	EndpointFloating EndpointMode = "floating"
	// EndpointExternal is a balancer of your own, fed from status.apiServers.
	EndpointExternal EndpointMode = "external"
	// EndpointHosts is the control-plane hosts' own addresses.
	EndpointHosts EndpointMode = "hosts"
)

// Endpoint says how clients reach a cluster's API.
type Endpoint struct {
	// Mode is floating, external or hosts. By default it is floating where an endpoints Pool fits, else hosts.
	Mode EndpointMode `json:"mode,omitempty"`
	// Address pins the floating address. For external it is the balancer's name or address.
	Address string `json:"address,omitempty"`
	// Port is the API's port; by default 6443.
	Port int32 `json:"port,omitempty"`
	// ExtraSANs are further names and addresses for the API servers' certificates.
	ExtraSANs []string `json:"extraSANs,omitempty"`
	// Scope is site or public, the default. It says who may connect to the API.
	Scope Scope `json:"scope,omitempty"`
}

// Scope says from where a port can be reached. Each includes those before it.
type Scope string

// The scopes, from the narrowest.
const (
	ScopePod     Scope = "pod"
	ScopeCluster Scope = "cluster"
	// ScopeSite admits the SiteConfig's siteRanges.
	ScopeSite   Scope = "site"
	ScopePublic Scope = "public"
)

// Protocol is a port's transport. Empty means TCP.
type Protocol string

// The protocols.
const (
	TCP Protocol = "TCP"
	UDP Protocol = "UDP"
)

// GatewaysGroup is the name of the group that spec.gateways describes.
const GatewaysGroup = "gateways"

// Gateways are the hosts that hold a cluster's address and forward its ports. They are not nodes.
// With a count of 0, the control-plane hosts do the job.
type Gateways struct {
	HostGroup `json:",inline"`

	// Ports are ranges that are forwarded to the same ports on every worker.
	Ports []PortRange `json:"ports,omitempty"`
}

// PortRange is a run of ports.
type PortRange struct {
	// From is the first port.
	From int32 `json:"from"`
	// To is the last port; by default the same as from.
	To int32 `json:"to,omitempty"`
	// Protocol is TCP, the default, or UDP.
	Protocol Protocol `json:"protocol,omitempty"`
	// Scope is site or public, the default.
	Scope Scope `json:"scope,omitempty"`
}

// JumpHost is SSH on a cluster's address, for reaching and rebooting that cluster's hosts and no others.
type JumpHost struct {
	// AuthorizedKeys are public keys, each as a line of an authorized_keys file.
	AuthorizedKeys []string `json:"authorizedKeys"`
	// Port is by default 22 on a floating address, and 2222 on the hosts' own.
	Port int32 `json:"port,omitempty"`
}

// JumpHostStatus says how to reach and recognise a jump host.
type JumpHostStatus struct {
	// Port is on each of status.addresses.
	Port int32 `json:"port"`
	// HostKey is the public key, as in a known_hosts file.
	HostKey string `json:"hostKey"`
}
