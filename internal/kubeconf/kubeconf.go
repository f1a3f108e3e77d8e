// Package kubeconf turns a node's plan into the flags and files of the programs that it runs. It does no I/O.
package kubeconf

import (
	"encoding/json"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/muster/muster/internal/protocol"
)

// Program is how to run one program. A change to any of it needs a restart.
// Certificates are not part of it: every program reads renewed ones by itself.
type Program struct {
	Name string
	Args []string
	// FirstArgs matter only to a program that has no data yet, so a change to them restarts nothing.
	FirstArgs []string `json:"-"`
	// Files are by absolute path.
	Files map[string][]byte
	// Env are NAME=VALUE variables. They may hold a password.
	Env []string `json:",omitempty"`
}

// Host is what the configuration depends on besides the plan.
type Host struct {
	// Dir holds all of the node's own files.
	Dir string
	// Systemd manages the cgroups; containerd and the kubelet must agree on that.
	Systemd bool
	// Restricted hosts lack CAP_SYS_RESOURCE, so nothing may lower an OOM score.
	Restricted bool
	ResolvConf string
	CNIBinDir  string
	PauseImage string
	Defaults   Defaults
}

// Config is one node's configuration.
type Config struct {
	Host
	Node *protocol.Node
}

// Certificate returns the path of an identity's certificate.
func (h Host) Certificate(identity protocol.Identity) string { return h.pki(string(identity) + ".crt") }

// Key returns the path of an identity's private key.
func (h Host) Key(identity protocol.Identity) string { return h.pki(string(identity) + ".key") }

// CA returns the path of the cluster's CA.
func (h Host) CA() string { return h.pki("ca.crt") }

// Kubeconfig returns the path of the kubeconfig that reaches the API, through the local balancer, as an identity.
func (h Host) Kubeconfig(identity protocol.Identity) string {
	return h.Conf(string(identity) + ".kubeconfig")
}

// Conf returns the path of a configuration file.
func (h Host) Conf(name string) string { return filepath.Join(h.Dir, "conf", name) }

// AgentDir returns the agent's data directory, which Dir is in.
func (h Host) AgentDir() string { return filepath.Dir(h.Dir) }

func (h Host) pki(name string) string { return filepath.Join(h.Dir, "pki", name) }

// LocalAPI is the address of the node's balancer.
var LocalAPI = netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), protocol.LocalAPIPort)

// SharedFiles returns the files that belong to no one program.
func (c Config) SharedFiles() map[string][]byte {
	files := map[string][]byte{c.CA(): []byte(c.Node.Authority)}
	clients := []protocol.Identity{protocol.Kubelet, protocol.KubeProxy, protocol.DNS}
	if c.Node.Self.IsGateway() {
		clients = []protocol.Identity{protocol.Gateway}
	}
	if plane := c.Node.ControlPlane; plane != nil {
		clients = append(clients, protocol.Gateway, protocol.ControllerManager, protocol.Scheduler, protocol.StewardClient)
		files[c.EtcdCA()] = []byte(plane.EtcdAuthority)
		files[c.frontProxyCA()] = []byte(plane.FrontProxyAuthority)
		files[c.serviceAccountKey()] = []byte(plane.ServiceAccountKey)
	}
	c.addTrustFiles(files)
	for _, identity := range clients {
		const name = "local"
		files[c.Kubeconfig(identity)] = encode(clientcmdv1.Config{
			APIVersion: "v1", Kind: "Config", CurrentContext: name,
			Clusters:  []clientcmdv1.NamedCluster{{Name: name, Cluster: clientcmdv1.Cluster{Server: "https://" + LocalAPI.String(), CertificateAuthority: c.CA()}}},
			AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: clientcmdv1.AuthInfo{ClientCertificate: c.Certificate(identity), ClientKey: c.Key(identity)}}},
			Contexts:  []clientcmdv1.NamedContext{{Name: name, Context: clientcmdv1.Context{Cluster: name, AuthInfo: name}}},
		})
	}
	return files
}

// nodeAddresses returns the host's addresses in the cluster's IP families, in the cluster's order.
func (c Config) nodeAddresses() []netip.Addr {
	var addresses []netip.Addr
	for _, cidr := range c.Node.Network.ServiceCIDRs {
		for _, own := range c.Node.Self.Addresses {
			if own.Addr().Is4() == cidr.Addr().Is4() {
				addresses = append(addresses, own.Addr())
			}
		}
	}
	return addresses
}

// flags are passed as one argument each, so no value can turn into another flag.
type flags map[string]string

func (f flags) args() []string {
	var args []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		args = append(args, "--"+name+"="+f[name])
	}
	return args
}

func commaList[T interface{ String() string }](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, ",")
}

// encode writes JSON, which every Kubernetes program reads as YAML.
func encode[T any](value T) []byte {
	encoded, _ := json.MarshalIndent(value, "", "  ")
	return append(encoded, '\n')
}
