package kubeconf

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/protocol"
)

// etcdHTTPPort has no callers. If etcd serves HTTP on its client port, it passes gRPC through Go's HTTP server too,
// which lets large reads starve watches.
const etcdHTTPPort = 2382

// EtcdPeerURL returns where the other members reach a host's.
func EtcdPeerURL(peer protocol.Peer) string { return httpsURL(peer.Address(), protocol.EtcdPeerPort) }

// EtcdData returns the data directory of a number.
func (h Host) EtcdData(number int) string {
	if number == 0 {
		return filepath.Join(h.Dir, "etcd")
	}
	return filepath.Join(h.Dir, "etcd."+strconv.Itoa(number))
}

// EtcdCA returns the path of etcd's CA.
func (h Host) EtcdCA() string { return h.pki("etcd-ca.crt") }

// Etcd returns this host's member.
func (c Config) Etcd() Program {
	membership := c.Node.ControlPlane.Etcd
	var members []string
	for _, peer := range c.Node.Peers {
		if slices.Contains(membership.Members, peer.Name) {
			members = append(members, peer.Name+"="+EtcdPeerURL(peer))
		}
	}
	first := flags{"initial-cluster": strings.Join(members, ","), "initial-cluster-token": c.Node.ClusterUID, "initial-cluster-state": "existing"}
	if membership.Founding {
		first["initial-cluster-state"] = "new"
	}
	self := c.Node.Self
	peerURL, clientURL := EtcdPeerURL(self), httpsURL(self.Address(), protocol.EtcdClientPort)
	return Program{Name: "etcd", FirstArgs: first.args(), Args: flags{
		"name":                        self.Name,
		"data-dir":                    c.EtcdData(membership.Data),
		"initial-advertise-peer-urls": peerURL,
		"listen-peer-urls":            peerURL,
		"advertise-client-urls":       clientURL,
		"listen-client-urls":          httpsURL(LocalAPI.Addr(), protocol.EtcdClientPort) + "," + clientURL,
		"listen-client-http-urls":     httpsURL(LocalAPI.Addr(), etcdHTTPPort),
		"listen-metrics-urls":         etcdMetricsURL,
		"client-cert-auth":            "true",
		"cert-file":                   c.Certificate(protocol.Etcd),
		"key-file":                    c.Key(protocol.Etcd),
		"trusted-ca-file":             c.EtcdCA(),
		"peer-client-cert-auth":       "true",
		"peer-cert-file":              c.Certificate(protocol.Etcd),
		"peer-key-file":               c.Key(protocol.Etcd),
		"peer-trusted-ca-file":        c.EtcdCA(),
		"enable-grpc-gateway":         "false",
		"snapshot-count":              "10000",
	}.args()}
}
