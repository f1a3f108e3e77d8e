package protocol

import "github.com/muster/muster/api"

// Tier is a set of programs that change together. An upgrade moves the tiers in the order of Tiers.
type Tier string

// The tiers.
const (
	// TierAPI is etcd and the API server.
	TierAPI Tier = "api"
	// TierControllers is the controller manager and the scheduler.
	TierControllers Tier = "controllers"
	// TierNode is every other program.
	TierNode Tier = "node"
)

// Tiers returns every tier.
func Tiers() []Tier { return []Tier{TierAPI, TierControllers, TierNode} }

// TierOf returns the tier of a program, or of a Release's file.
func TierOf(program string) Tier {
	switch program {
	case "etcd", "kube-apiserver":
		return TierAPI
	case "kube-controller-manager", "kube-scheduler":
		return TierControllers
	}
	return TierNode
}

// Options are a tenant's settings that the programs of one tier read only when they start. The zero value encodes as {}.
type Options struct {
	// Args are flags by name, and Files are by their names in api.FilesDir.
	Args  map[api.Program]map[string]string `json:"args,omitempty"`
	Files map[api.Program]map[string][]byte `json:"files,omitempty"`
	// Kubelet has no ExtraArgs; those are in Args.
	Kubelet         api.Kubelet          `json:"kubelet,omitzero"`
	RuntimeHandlers []api.RuntimeHandler `json:"runtimeHandlers,omitempty"`
	Registries      map[string]Registry  `json:"registries,omitempty"`
	// Logins are user:password in base64, by the host and port that they are for.
	Logins map[string]string `json:"logins,omitempty"`
	Proxy  Proxy             `json:"proxy,omitzero"`
	// Issuers, if set, are those whose service-account tokens the API server accepts. It issues them as the first.
	Issuers []string `json:"issuers,omitempty"`
}

// NeedNewAgent reports whether the options have any that an agent of the first release would drop.
func (o Options) NeedNewAgent() bool {
	return o.Kubelet.Config != nil || len(o.RuntimeHandlers) > 0 || len(o.Issuers) > 0
}

// DefaultIssuer is that of a cluster which publishes none.
const DefaultIssuer = "https://kubernetes.default.svc.cluster.local"

// Registry says where one registry's images come from.
type Registry struct {
	Mirrors []string `json:"mirrors,omitempty"`
	// Authorities are PEM.
	Authorities string `json:"authorities,omitempty"`
}

// RegistryHost returns the host that serves the images of a registry's name.
func RegistryHost(name string) string {
	if name == "docker.io" {
		return "registry-1.docker.io"
	}
	return name
}

// Proxy is an HTTP proxy. Its URLs may hold a password.
type Proxy struct {
	HTTP  string `json:"http,omitempty"`
	HTTPS string `json:"https,omitempty"`
	// NoProxy is what a host cannot work out from the rest of its plan.
	NoProxy []string `json:"noProxy,omitempty"`
}
