package protocol

import "github.com/muster/muster/api"

// Identity is one certificate that a node may hold. The manager, not the agent, decides what names go into it.
type Identity string

// The identities of every node.
const (
	Kubelet        Identity = "kubelet"
	KubeletServing Identity = "kubelet-serving"
	KubeProxy      Identity = "kube-proxy"
	DNS            Identity = "dns"
)

// Gateway is the identity of a host that forwards: a gateway's only one, and one of a control-plane host's.
const Gateway Identity = "gateway"

// The further identities of a control-plane host.
const (
	Etcd                     Identity = "etcd"
	APIServer                Identity = "apiserver"
	APIServerEtcdClient      Identity = "apiserver-etcd-client"
	APIServerKubeletClient   Identity = "apiserver-kubelet-client"
	FrontProxyClient         Identity = "front-proxy-client"
	ControllerManager        Identity = "controller-manager"
	ControllerManagerServing Identity = "controller-manager-serving"
	Scheduler                Identity = "scheduler"
	SchedulerServing         Identity = "scheduler-serving"
	StewardClient            Identity = "steward"
)

// The groups that the steward binds to roles in every cluster.
const (
	AdminsGroup        = "muster:admins"
	DNSGroup           = "muster:dns"
	GatewayGroup       = "muster:gateways"
	KubeletClientGroup = "muster:kubelet-clients"
)

// FrontProxyName is the only client name whose forwarded identity headers an API server trusts.
const FrontProxyName = "front-proxy-client"

// Identities returns the certificates that a host of a group holds.
func Identities(group string) []Identity {
	if group == api.GatewaysGroup {
		return []Identity{Gateway}
	}
	all := []Identity{Kubelet, KubeletServing, KubeProxy, DNS}
	if group == api.ControlPlaneGroup {
		all = append(all, Etcd, APIServer, APIServerEtcdClient, APIServerKubeletClient, FrontProxyClient,
			ControllerManager, ControllerManagerServing, Scheduler, SchedulerServing, StewardClient, Gateway)
	}
	return all
}

// CertificateRequest asks for certificates under one claim. The private keys never leave the host.
type CertificateRequest struct {
	Claim      string              `json:"claim"`
	PublicKeys map[Identity]string `json:"publicKeys"`
}

// Certificates are PEM, by identity.
type Certificates map[Identity]string
