package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Announcement is how the network learns which hosts have an address.
type Announcement string

// The announcements. Empty means AnnounceL2.
const (
	// AnnounceL2 is ARP or NDP, from one host in the address's subnet.
	AnnounceL2 Announcement = "l2"
	// AnnounceBGP is a route from every healthy host.
	AnnounceBGP Announcement = "bgp"
)

// BGP says to which routers hosts announce the addresses of Pools with announce: bgp.
type BGP struct {
	// ASN is the hosts' autonomous system.
	ASN int64 `json:"asn,omitempty"`
	// Peers are the routers. A session carries the IP family of its address, so list a router once for each.
	Peers []BGPPeer `json:"peers,omitempty"`
}

// BGPPeer is a router that hosts dial. It must be on their own subnet.
type BGPPeer struct {
	// HostSelector picks the hosts that have this peer; by default all.
	HostSelector *metav1.LabelSelector `json:"hostSelector,omitempty"`
	// Address is the router's IP address.
	Address string `json:"address"`
	// ASN is the router's autonomous system.
	ASN int64 `json:"asn"`
	// LocalASN replaces the hosts' autonomous system towards this router.
	LocalASN int64 `json:"localASN,omitempty"`
	// PasswordRef names a Secret whose key password signs the session's packets. Whoever is root on one of its hosts can read it.
	PasswordRef *SecretRef `json:"passwordRef,omitempty"`
	// Communities go on every route, each like 64512:100 or, for a large one, 64512:1:100.
	Communities []string `json:"communities,omitempty"`
	// BFD lets the router notice a dead host in 0.6 s, in place of 9.
	BFD bool `json:"bfd,omitempty"`
	// GracefulRestart asks the router to keep a host's routes for 30 s after its speaker has crashed.
	GracefulRestart bool `json:"gracefulRestart,omitempty"`
}

// BGPSession is a host's session with one router.
type BGPSession struct {
	// Peer is the router's address.
	Peer string `json:"peer"`
	// Established is true while routes can be announced.
	Established bool `json:"established"`
	// BFD is Up or Down, if the peer has it.
	BFD string `json:"bfd,omitempty"`
	// Cause says why the session is not established.
	Cause string `json:"cause,omitempty"`
}

// ServiceAddress is an address that one LoadBalancer Service has to itself.
type ServiceAddress struct {
	// Address is the IP address.
	Address string `json:"address"`
	// Service is namespace/name inside the cluster.
	Service string `json:"service"`
	// Announce is l2 or bgp.
	Announce Announcement `json:"announce"`
	// Released is true once the Service has given it up. It is held until every host has confirmed that.
	Released bool `json:"released,omitempty"`
}

// Ingress is a cluster's own controller for Ingresses and Gateways.
type Ingress struct {
	// Enabled runs the Release's Traefik, on an address of its own.
	Enabled bool `json:"enabled,omitempty"`
	// Ports are further TCP ports, besides 80 and 443, that Gateways may listen on.
	Ports []int32 `json:"ports,omitempty"`
}

// The files of a Release that are add-ons. Hosts fetch them last, and only where they are used.
const (
	FileMetricsServer = "metrics-server"
	FileTraefik       = "traefik"
	// FileGatewayAPI is the Gateway API's standard CustomResourceDefinitions.
	FileGatewayAPI = "gateway-api.yaml"
)

// IsAddOn reports whether a Release's file is an add-on's.
func IsAddOn(file string) bool {
	return file == FileMetricsServer || file == FileTraefik || file == FileGatewayAPI
}

// The limits of Services' addresses.
const (
	// MaxClusterAddresses is the most that one cluster may hold.
	MaxClusterAddresses = 256
	// DefaultMaxAddresses holds for a Tenant without maxAddresses.
	DefaultMaxAddresses = 16
)

// The annotations by which a LoadBalancer Service asks for an address of its own.
const (
	// AnnotationAddress is own, or an address for each IP family with a comma between them.
	AnnotationAddress = "muster.dev/address"
	// AnnotationPool names the Pool to draw from.
	AnnotationPool = "muster.dev/pool"
)

// The conditions of a Cluster about its traffic. Ready waits for none of them.
const (
	// ClusterAnnounced is there while the cluster has addresses that go by BGP, and is true while all its hosts' sessions are up.
	// It is also there, and false, while no node can answer for an address that goes by ARP or NDP.
	ClusterAnnounced = "Announced"
	// ClusterAddressesReturned is there, and false, while released addresses wait for hosts.
	ClusterAddressesReturned = "AddressesReturned"
	// ClusterIngressReady is there while spec.ingress is enabled.
	ClusterIngressReady = "IngressReady"
	// ClusterMetricsReady is there while Muster serves metrics.k8s.io, or is to.
	ClusterMetricsReady = "MetricsReady"
)

// Why those conditions are false, besides ReasonProgressing, ReasonHostSilent and ReasonRefused.
const (
	ReasonSessionDown  = "SessionDown"
	ReasonNotInRelease = "NotInRelease"
)
