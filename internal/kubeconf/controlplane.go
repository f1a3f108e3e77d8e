package kubeconf

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/protocol"
)

// Where the control plane's programs say whether they are well.
const (
	EtcdHealthURL              = etcdMetricsURL + "/health?exclude=NOSPACE" // A full etcd still serves reads and deletions.
	ControllerManagerHealthURL = "https://127.0.0.1:10257/healthz"
	SchedulerHealthURL         = "https://127.0.0.1:10259/healthz"

	EtcdMetricsAddress = "127.0.0.1:2381"
	etcdMetricsURL     = "http://" + EtcdMetricsAddress
)

func (c Config) frontProxyCA() string      { return c.pki("front-proxy-ca.crt") }
func (c Config) serviceAccountKey() string { return c.pki("service-account.key") }

func httpsURL(address netip.Addr, port uint16) string {
	return "https://" + netip.AddrPortFrom(address, port).String()
}

// APIServerHealthURL is where this host's API server says whether it is ready.
func (c Config) APIServerHealthURL() string { return c.APIServerURL() + "/readyz" }

// APIServerURL reaches this host's API server without the balancer.
func (c Config) APIServerURL() string { return httpsURL(LocalAPI.Addr(), c.Node.Network.APIPort) }

// APIServer returns this host's API server. It uses the local etcd member alone: if that is unwell, so is /readyz,
// and the balancers go elsewhere.
func (c Config) APIServer() Program {
	plane, encryption, tokenKeys := c.Node.ControlPlane, c.Conf("encryption.json"), c.serviceAccountKey()
	files := map[string][]byte{encryption: Encryption(plane.EncryptionKeys()...)}
	if len(plane.OtherTokenKeys) > 0 {
		tokenKeys = c.pki("service-account-accepted.key")
		files[tokenKeys] = []byte(plane.ServiceAccountKey + strings.Join(plane.OtherTokenKeys, ""))
	}
	return Program{
		Name:  "kube-apiserver",
		Files: files,
		Args: flags{
			"advertise-address":                       c.nodeAddresses()[0].String(),
			"secure-port":                             strconv.Itoa(int(c.Node.Network.APIPort)),
			"service-cluster-ip-range":                commaList(c.Node.Network.ServiceCIDRs),
			"tls-cert-file":                           c.Certificate(protocol.APIServer),
			"tls-private-key-file":                    c.Key(protocol.APIServer),
			"client-ca-file":                          c.clientCA(),
			"authorization-config":                    c.authorization(),
			"enable-admission-plugins":                "NodeRestriction",
			"shutdown-delay-duration":                 "3s",
			"shutdown-send-retry-after":               "true",
			"shutdown-watch-termination-grace-period": "2s",
			"allow-privileged":                        "true",
			"profiling":                               "false",
			"encryption-provider-config":              encryption,
			"etcd-servers":                            httpsURL(LocalAPI.Addr(), protocol.EtcdClientPort),
			"etcd-cafile":                             c.EtcdCA(),
			"etcd-certfile":                           c.Certificate(protocol.APIServerEtcdClient),
			"etcd-keyfile":                            c.Key(protocol.APIServerEtcdClient),
			"kubelet-certificate-authority":           c.CA(),
			"kubelet-client-certificate":              c.Certificate(protocol.APIServerKubeletClient),
			"kubelet-client-key":                      c.Key(protocol.APIServerKubeletClient),
			"kubelet-preferred-address-types":         "InternalIP",
			"service-account-issuer":                  protocol.DefaultIssuer,
			"service-account-key-file":                tokenKeys,
			"service-account-signing-key-file":        c.serviceAccountKey(),
			"enable-aggregator-routing":               "true",
			"proxy-client-cert-file":                  c.Certificate(protocol.FrontProxyClient),
			"proxy-client-key-file":                   c.Key(protocol.FrontProxyClient),
			"requestheader-client-ca-file":            c.frontProxyCA(),
			"requestheader-allowed-names":             protocol.FrontProxyName,
			"requestheader-username-headers":          "X-Remote-User",
			"requestheader-group-headers":             "X-Remote-Group",
			"requestheader-extra-headers-prefix":      "X-Remote-Extra-",
		}.args(),
	}
}

// ControllerManager returns the controller manager. It allocates no node blocks, since those are the manager's to give,
// and signs no certificates, since the CA's key is on no host.
func (c Config) ControllerManager() Program {
	f := c.apiClientFlags(protocol.ControllerManager, protocol.ControllerManagerServing)
	f["cluster-name"] = strings.ReplaceAll(c.Node.Cluster, "/", "-")
	f["allocate-node-cidrs"] = "false"
	f["root-ca-file"] = c.CA()
	f["service-account-private-key-file"] = c.serviceAccountKey()
	f["use-service-account-credentials"] = "true"
	f["flex-volume-plugin-dir"] = c.volumePluginDir()
	// At the default of 20 a second, making the controllers' own accounts alone takes seconds.
	f["kube-api-qps"], f["kube-api-burst"] = "200", "400"
	return Program{Name: "kube-controller-manager", Args: f.args()}
}

// Scheduler returns the scheduler.
func (c Config) Scheduler() Program {
	return Program{Name: "kube-scheduler", Args: c.apiClientFlags(protocol.Scheduler, protocol.SchedulerServing).args()}
}

func (c Config) apiClientFlags(client, serving protocol.Identity) flags {
	return flags{
		"kubeconfig":                 c.Kubeconfig(client),
		"authentication-kubeconfig":  c.Kubeconfig(client),
		"authorization-kubeconfig":   c.Kubeconfig(client),
		"authentication-skip-lookup": "true",
		"client-ca-file":             c.clientCA(),
		"bind-address":               LocalAPI.Addr().String(),
		"tls-cert-file":              c.Certificate(serving),
		"tls-private-key-file":       c.Key(serving),
		"profiling":                  "false",
	}
}
