package kubeconf

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// Paths that Kubernetes' add-ons expect, and so are not under Host.Dir.
const (
	KubeletDir = "/var/lib/kubelet"
	CNIConfDir = "/etc/cni/net.d"
	// RunDir keeps Muster's containerd apart from one that the host may have.
	RunDir           = "/run/muster"
	ContainerdSocket = RunDir + "/containerd.sock"
	ContainerdState  = RunDir + "/containerd"
)

// Where a node's programs say whether they are well.
const (
	KubeletHealthURL = "http://127.0.0.1:10248/healthz"
	ProxyHealthURL   = "http://127.0.0.1:10256/livez"
)

func (c Config) volumePluginDir() string { return filepath.Join(c.Dir, "volume-plugins") }

// ContainerdRoot returns the directory of containerd's images and records.
func (h Host) ContainerdRoot() string { return filepath.Join(h.Dir, "containerd") }

// KubeletConfig returns the path of the kubelet's configuration.
func (h Host) KubeletConfig() string { return h.Conf("kubelet.json") }

// syncedLayers has containerd sync a layer's files before it records the layer, or a power cut could leave them empty for good.
// The first setting is for pulls, and the second for an imported image that a pod is the first to need. A version that lacks one ignores it.
const syncedLayers = `image_pull_with_sync_fs = true

[plugins."io.containerd.service.v1.diff-service"]
sync_fs = true
`

// Containerd returns the container runtime. Version 2 of its configuration is read by containerd 1.6 and 2 alike.
func (c Config) Containerd() Program {
	path, defaults := c.Conf("containerd.toml"), ""
	if c.Defaults.Settings {
		defaults = "enable_cdi = true\n"
		// A host without systemd is as a rule a container, and would wait for the writes of all that share its file system.
		if c.Systemd {
			defaults += syncedLayers
		}
	}
	files := map[string][]byte{path: fmt.Appendf(nil, `version = 2
root = %q
state = %q

[grpc]
address = %q

[plugins."io.containerd.internal.v1.opt"]
path = %q

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
restrict_oom_score_adj = %t
%s
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = %q
conf_dir = %q
`, c.ContainerdRoot(), ContainerdState, ContainerdSocket, filepath.Join(c.Dir, "containerd-opt"),
		c.PauseImage, c.Restricted, defaults, c.CNIBinDir, CNIConfDir)}
	for _, handler := range append([]api.RuntimeHandler{{Name: api.DefaultRuntimeHandler}}, c.Node.Options[protocol.TierNode].RuntimeHandlers...) {
		files[path] = append(files[path], c.runtimeSection(handler)...)
	}
	c.addRegistries(files, path)
	if own := path; c.Defaults.Settings {
		path = c.Conf("containerd-imports.toml")
		files[path] = withDropIns(own)
	}
	return Program{Name: "containerd", Args: flags{"config": path}.args(), Files: files}
}

// kubeletConfig is the part of KubeletConfiguration that Muster sets.
type kubeletConfig struct {
	APIVersion     string `json:"apiVersion"`
	Kind           string `json:"kind"`
	Authentication struct {
		X509 struct {
			ClientCAFile string `json:"clientCAFile"`
		} `json:"x509"`
	} `json:"authentication"`
	TLSCertFile              string                       `json:"tlsCertFile"`
	TLSPrivateKeyFile        string                       `json:"tlsPrivateKeyFile"`
	ContainerRuntimeEndpoint string                       `json:"containerRuntimeEndpoint"`
	CgroupDriver             string                       `json:"cgroupDriver"`
	ClusterDomain            string                       `json:"clusterDomain"`
	ClusterDNS               []string                     `json:"clusterDNS"`
	ResolvConf               string                       `json:"resolvConf"`
	VolumePluginDir          string                       `json:"volumePluginDir"`
	MaxPods                  int                          `json:"maxPods"`
	OOMScoreAdj              int                          `json:"oomScoreAdj"`
	EvictionHard             map[string]string            `json:"evictionHard"`
	PodPidsLimit             int64                        `json:"podPidsLimit,omitempty"`
	SystemReserved           map[string]resource.Quantity `json:"systemReserved,omitempty"`
	KubeReserved             map[string]resource.Quantity `json:"kubeReserved,omitempty"`
	AllowedUnsafeSysctls     []string                     `json:"allowedUnsafeSysctls,omitempty"`
	ShutdownGracePeriod      metav1.Duration              `json:"shutdownGracePeriod,omitzero"`
	ShutdownGraceCritical    metav1.Duration              `json:"shutdownGracePeriodCriticalPods,omitzero"`
	// These are all false, against the kubelet's defaults. The steward makes the Node, so that it has its blocks
	// and taints from its first moment.
	RegisterNode           bool `json:"registerNode"`
	FailSwapOn             bool `json:"failSwapOn"`
	FailCgroupV1           bool `json:"failCgroupV1"`
	MakeIPTablesUtilChains bool `json:"makeIPTablesUtilChains"`
}

// Kubelet returns the kubelet. With a configuration file it refuses anonymous callers and asks the API who may do what.
func (c Config) Kubelet() Program {
	wanted := c.Node.Options[protocol.TierNode].Kubelet
	config := kubeletConfig{
		APIVersion: "kubelet.config.k8s.io/v1beta1", Kind: "KubeletConfiguration",
		TLSCertFile: c.Certificate(protocol.KubeletServing), TLSPrivateKeyFile: c.Key(protocol.KubeletServing),
		ContainerRuntimeEndpoint: "unix://" + ContainerdSocket, CgroupDriver: "cgroupfs",
		ClusterDomain: "cluster.local", ClusterDNS: c.clusterDNS(), ResolvConf: c.ResolvConf,
		VolumePluginDir: c.volumePluginDir(), MaxPods: c.maxPods(int(wanted.MaxPods)), OOMScoreAdj: c.oomScore(),
		PodPidsLimit: wanted.PodPidsLimit, SystemReserved: wanted.SystemReserved, KubeReserved: c.kubeReserved(wanted), AllowedUnsafeSysctls: wanted.AllowedUnsafeSysctls,
		// The defaults of 10 and 15 per cent would evict with hundreds of gigabytes free on a large disk.
		EvictionHard: map[string]string{"memory.available": "100Mi", "nodefs.available": "1Gi", "imagefs.available": "1Gi", "nodefs.inodesFree": "2%"},
	}
	maps.Copy(config.EvictionHard, wanted.EvictionHard)
	config.Authentication.X509.ClientCAFile = c.clientCA()
	if c.Systemd {
		config.CgroupDriver = "systemd"
	}
	config.ShutdownGracePeriod.Duration, config.ShutdownGraceCritical.Duration = c.shutdownPeriods()
	path := c.KubeletConfig()
	return Program{Name: "kubelet", Files: map[string][]byte{path: withTenantSettings(config, wanted)}, Args: flags{
		"config":            path,
		"kubeconfig":        c.Kubeconfig(protocol.Kubelet),
		"hostname-override": c.Node.Self.Name,
		"node-ip":           commaList(c.nodeAddresses()),
	}.args()}
}

// maxPods keeps the scheduler from sending a node more pods than its block has addresses for.
func (c Config) maxPods(wanted int) int {
	const usual = 110
	most := cmp.Or(wanted, usual)
	for _, block := range c.Node.Self.PodCIDRs {
		if !c.Node.Network.OwnCNI {
			most = min(most, api.PodsInBlock(block.Addr().BitLen()-block.Bits()))
		}
	}
	return most
}

func (c Config) oomScore() int {
	if c.Restricted {
		return 0
	}
	return -999
}

// Proxy returns kube-proxy. It leaves the kernel's connection-tracking settings as the host has them.
func (c Config) Proxy() Program {
	return Program{Name: "kube-proxy", Args: flags{
		"kubeconfig":                        c.Kubeconfig(protocol.KubeProxy),
		"hostname-override":                 c.Node.Self.Name,
		"bind-address":                      c.nodeAddresses()[0].String(),
		"healthz-bind-address":              "0.0.0.0:10256",
		"metrics-bind-address":              "127.0.0.1:10249",
		"proxy-mode":                        "nftables",
		"cluster-cidr":                      commaList(c.Node.Network.PodCIDRs),
		"oom-score-adj":                     fmt.Sprint(c.oomScore()),
		"conntrack-max-per-core":            "0",
		"conntrack-tcp-timeout-established": "0",
		"conntrack-tcp-timeout-close-wait":  "0",
	}.args()}
}
