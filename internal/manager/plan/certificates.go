package plan

import (
	"slices"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// Certificate says which CA signs one of a host's identities, and what goes into the certificate.
// ok is false for an identity that the host has no right to.
func (c *Cluster) Certificate(claim record.Claim, identity protocol.Identity) (authority pki.Pair, profile pki.Profile, ok bool) {
	if c.cluster == nil || c.authorities == nil || !claim.IsActive() || !slices.Contains(protocol.Identities(claim.Group), identity) {
		return authority, profile, false
	}
	client := func(name string, groups ...string) pki.Profile {
		return pki.Profile{Name: name, Groups: groups, Client: true}
	}
	authority = c.authorities.Cluster
	switch identity {
	case protocol.Kubelet:
		profile = client("system:node:"+claim.Host, "system:nodes")
	case protocol.KubeletServing:
		// Addresses only: a worker whose Host is named "kubernetes" must not be able to pass for the API server.
		profile = pki.Profile{Name: "system:node:" + claim.Host, Serves: addressesOf(claim)}
	case protocol.KubeProxy:
		profile = client("system:kube-proxy")
	case protocol.DNS:
		profile = client("muster:dns:"+claim.Host, protocol.DNSGroup)
	case protocol.Gateway:
		profile = client("muster:gateway:"+claim.Host, protocol.GatewayGroup)
	case protocol.Etcd:
		authority, profile = c.authorities.Etcd, pki.Profile{Name: claim.Host, Client: true, Serves: localNames(claim)}
	case protocol.APIServer:
		profile = pki.Profile{Name: "kube-apiserver", Serves: c.servingNames(claim)}
	case protocol.APIServerEtcdClient:
		authority, profile = c.authorities.Etcd, client("kube-apiserver")
	case protocol.APIServerKubeletClient:
		profile = client("kube-apiserver-kubelet-client", protocol.KubeletClientGroup)
	case protocol.FrontProxyClient:
		authority, profile = c.authorities.FrontProxy, client(protocol.FrontProxyName)
	case protocol.ControllerManager:
		profile = client("system:kube-controller-manager")
	case protocol.Scheduler:
		profile = client("system:kube-scheduler")
	case protocol.ControllerManagerServing, protocol.SchedulerServing:
		profile = pki.Profile{Name: string(identity), Serves: localNames(claim)}
	case protocol.StewardClient:
		// The steward makes the first role bindings, so it cannot depend on one. Its host holds the cluster's etcd anyway.
		profile = client("muster:steward:"+claim.Host, "system:masters")
	default:
		return authority, profile, false
	}
	profile.Lifetime = protocol.Trust{Lifetime: c.cluster.InEffect().Certificates.LifetimeOrDefault()}.LifetimeOf(identity)
	return authority, profile, true
}

func localNames(claim record.Claim) []string {
	return append([]string{"localhost", "127.0.0.1", "::1", claim.Host}, addressesOf(claim)...)
}

func addressesOf(claim record.Claim) []string {
	var addresses []string
	for _, address := range claim.Addresses {
		addresses = append(addresses, address.Addr().String())
	}
	return addresses
}
