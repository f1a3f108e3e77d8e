package api

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Directories on a cluster's hosts that flags may name. They go with the wipe.
const (
	FilesDir    = "/etc/muster/files"
	AuditLogDir = "/var/log/kubernetes"
)

// Programs returns every program that takes flags and files.
func Programs() []Program {
	return []Program{ProgramEtcd, ProgramAPIServer, ProgramControllerManager, ProgramScheduler, ProgramKubelet, ProgramKubeProxy}
}

// Of returns one program's flags.
func (e *ExtraArgs) Of(program Program) map[string]string {
	return map[Program]map[string]string{
		ProgramEtcd: e.Etcd, ProgramAPIServer: e.APIServer, ProgramControllerManager: e.ControllerManager,
		ProgramScheduler: e.Scheduler, ProgramKubelet: e.Kubelet, ProgramKubeProxy: e.KubeProxy,
	}[program]
}

// Reader returns the file's program, or the default.
func (f File) Reader() Program { return cmp.Or(f.Program, ProgramAPIServer) }

// ownedFlags are patterns of the flags that a tenant may not set, by the reason.
var ownedFlags = []struct {
	programs   []Program
	flags, why string
}{
	{Programs(), "help version", "the program would print it and exit"},
	{Programs(), "tls-cert-file tls-private-key-file cert-dir client-ca-file *kubeconfig master", "Muster issues and renews each program's certificates"},
	{Programs(), "bind-address secure-port healthz-* metrics-bind-address", "Muster must know where each program listens; the API's port is spec.network.endpoint.port"},
	{[]Program{ProgramEtcd}, "name *-dir config-file initial-* discovery* force-new-cluster listen-* advertise-* strict-reconfig-check", "Muster manages etcd's members and data"},
	{[]Program{ProgramEtcd}, "*cert-* *key-file *-ca-file *auto-tls enable-grpc-gateway", "Muster issues and renews etcd's certificates"},
	{[]Program{ProgramAPIServer}, "etcd-servers* etcd-prefix etcd-cafile etcd-certfile etcd-keyfile storage-backend encryption-provider-config*", "Muster manages the cluster's etcd and its encryption"},
	{[]Program{ProgramAPIServer}, "authorization-* anonymous-auth", "Muster's programs rely on Node and RBAC authorisation, and on /readyz being open"},
	{[]Program{ProgramAPIServer}, "kubelet-certificate-authority kubelet-client-* proxy-client-* requestheader-* service-account-*key-file", "Muster issues and renews the API server's keys"},
	{[]Program{ProgramAPIServer}, "advertise-address kubelet-preferred-address-types kubelet-port enable-aggregator-routing", "API servers reach nodes and pods by the addresses that Muster knows"},
	{[]Program{ProgramAPIServer, ProgramControllerManager, ProgramKubeProxy}, "service-cluster-ip-range cluster-cidr allocate-node-cidrs node-cidr-mask-size*", "ranges are set in spec.network"},
	{[]Program{ProgramControllerManager}, "root-ca-file service-account-private-key-file use-service-account-credentials", "Muster issues the controllers' credentials"},
	{[]Program{ProgramControllerManager, ProgramScheduler}, "leader-elect authentication-skip-lookup", "each control-plane host runs one, in the way that Muster sets up"},
	{[]Program{ProgramKubelet, ProgramKubeProxy}, "hostname-override node-ip", "a node has its Host's name and address"},
	{[]Program{ProgramKubelet, ProgramKubeProxy}, "config config-dir", "Muster writes the configuration; use flags, or a group's kubelet.config"},
	{[]Program{ProgramKubelet}, "node-labels register-with-taints register-node", "Muster makes the Nodes; use a group's nodeLabels and taints"},
	{[]Program{ProgramKubelet}, "max-pods", "use a group's kubelet.maxPods"},
	{[]Program{ProgramKubelet}, "root-dir container-runtime-endpoint cgroup-driver cgroup-root", "a wipe must find all that the kubelet made"},
	{[]Program{ProgramKubelet}, "address port anonymous-auth authorization-mode rotate-*certificates cluster-domain", "the cluster's other programs rely on Muster's value"},
	{[]Program{ProgramKubeProxy}, "proxy-mode", "Muster's network is built on nftables; set spec.network.kubeProxy to none to bring your own"},
}

// WhyOwned returns why a tenant may not set a flag, or "" if it may.
func (p Program) WhyOwned(flag string) string {
	for _, owned := range ownedFlags {
		if !slices.Contains(owned.programs, p) {
			continue
		}
		for pattern := range strings.FieldsSeq(owned.flags) {
			if matches, _ := path.Match(pattern, flag); matches {
				return owned.why
			}
		}
	}
	return ""
}

// ownedKubeletFields are the fields of a KubeletConfiguration that a group's kubelet.config may not have, by the reason.
var ownedKubeletFields = []struct{ fields, why string }{
	{"apiVersion kind", "Muster writes the file, in version v1beta1"},
	{"maxPods podPidsLimit systemReserved kubeReserved evictionHard allowedUnsafeSysctls", "it is a field of the group's kubelet, beside config"},
	{"tlsCertFile tlsPrivateKeyFile rotateCertificates serverTLSBootstrap", "Muster issues and renews each program's certificates"},
	{"authentication authorization address port enableServer healthzPort healthzBindAddress clusterDomain", "the cluster's other programs rely on Muster's value"},
	{"registerNode registerWithTaints podCIDR runOnce", "Muster makes the Nodes; use a group's nodeLabels and taints"},
	{"containerRuntimeEndpoint imageServiceEndpoint cgroupDriver cgroupRoot cgroupsPerQOS podLogsDir", "a wipe must find all that the kubelet made"},
}

// WhyOwnedByKubeletConfig returns why a tenant may not set a field of a KubeletConfiguration, or "" if it may.
func WhyOwnedByKubeletConfig(name string) string {
	for _, owned := range ownedKubeletFields {
		if slices.Contains(strings.Fields(owned.fields), name) {
			return owned.why
		}
	}
	return ""
}

// The handler of pods without a RuntimeClass, and its type.
const (
	DefaultRuntimeHandler = "runc"
	RuncType              = "io.containerd.runc.v2"
)

// RuntimeType returns the handler's type, or the default.
func (h RuntimeHandler) RuntimeType() string { return cmp.Or(h.Type, RuncType) }

// IsReservedNodeKey reports whether Muster or Kubernetes sets the labels and taints of a key on Nodes.
func IsReservedNodeKey(key string) bool {
	domain, _, qualified := strings.Cut(key, "/")
	return qualified && (domain == Group || domain == "beta.kubernetes.io") || slices.Contains([]string{
		corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, "node-role.kubernetes.io/control-plane",
	}, key)
}
