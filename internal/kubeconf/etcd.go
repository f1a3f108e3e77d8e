package kubeconf

import (
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/protocol"
)

// Etcd returns this host's member. All members found the cluster together, which is faster than joining one by one.
func (c Config) Etcd() Program {
	var members []string
	for _, peer := range c.Node.Peers {
		if peer.IsControlPlane() {
			members = append(members, peer.Name+"="+httpsURL(peer.Address(), protocol.EtcdPeerPort))
		}
	}
	self := c.Node.Self
	peerURL, clientURL := httpsURL(self.Address(), protocol.EtcdPeerPort), httpsURL(self.Address(), protocol.EtcdClientPort)
	return Program{Name: "etcd", Args: flags{
		"name":                        self.Name,
		"data-dir":                    filepath.Join(c.Dir, "etcd"),
		"initial-cluster":             strings.Join(members, ","),
		"initial-cluster-token":       c.Node.ClusterUID,
		"initial-advertise-peer-urls": peerURL,
		"listen-peer-urls":            peerURL,
		"advertise-client-urls":       clientURL,
		"listen-client-urls":          httpsURL(LocalAPI.Addr(), protocol.EtcdClientPort) + "," + clientURL,
		"listen-metrics-urls":         etcdMetricsURL,
		"client-cert-auth":            "true",
		"cert-file":                   c.Certificate(protocol.Etcd),
		"key-file":                    c.Key(protocol.Etcd),
		"trusted-ca-file":             c.etcdAuthority(),
		"peer-client-cert-auth":       "true",
		"peer-cert-file":              c.Certificate(protocol.Etcd),
		"peer-key-file":               c.Key(protocol.Etcd),
		"peer-trusted-ca-file":        c.etcdAuthority(),
		"enable-grpc-gateway":         "false",
		"snapshot-count":              "10000",
	}.args()}
}
