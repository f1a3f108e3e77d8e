package kubeconf

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// Defaults are those that a running node may not have yet, since taking them up restarts its programs. The zero value has none.
type Defaults struct {
	// Settings are graceful shutdown, CDI, synced layers, containerd's drop-in files, and kube-dns under another CNI.
	Settings bool
	// CPUs and Memory, in bytes, are the size of the host that reservations are made from.
	CPUs, Memory int64
}

const (
	shutdownGrace         = 10 * time.Minute
	criticalShutdownGrace = time.Minute
)

// tenantSettings are those of a group's kubelet.config that Muster's defaults must agree with.
type tenantSettings struct {
	Grace      *metav1.Duration `json:"shutdownGracePeriod"`
	Critical   *metav1.Duration `json:"shutdownGracePeriodCriticalPods"`
	ByPriority []struct {
		Seconds int64 `json:"shutdownGracePeriodSeconds"`
	} `json:"shutdownGracePeriodByPodPriority"`
	FeatureGates   map[string]bool   `json:"featureGates"`
	ReservedMemory []json.RawMessage `json:"reservedMemory"`
}

func (c Config) tenantSettings() (settings tenantSettings) {
	if config := c.Node.Options[protocol.TierNode].Kubelet.Config; config != nil {
		_ = json.Unmarshal(config.Raw, &settings)
	}
	return settings
}

func (c Config) kubeletFlag(name string) string {
	return c.Node.Options[protocol.TierNode].Args[api.ProgramKubelet][name]
}

var shutdownGateOff = regexp.MustCompile(`\b(GracefulNodeShutdown|AllBeta) *= *(?i:f|0)`)

// shutdownPeriods returns the time that all pods get when the host shuts down, and the last part of it that is the critical ones'.
// The kubelet refuses periods beside a list by priority, or with their feature gate off.
func (c Config) shutdownPeriods() (total, critical time.Duration) {
	tenant := c.tenantSettings()
	on, gated := tenant.FeatureGates["GracefulNodeShutdown"]
	switch {
	case tenant.Grace != nil:
		total = tenant.Grace.Duration
	case !c.Defaults.Settings || !c.Systemd || len(tenant.ByPriority) > 0 || gated && !on || shutdownGateOff.MatchString(c.kubeletFlag("feature-gates")):
		return 0, 0
	case tenant.Critical != nil:
		total = shutdownGrace - criticalShutdownGrace + tenant.Critical.Duration
	default:
		total = shutdownGrace
	}
	return total, min(criticalShutdownGrace, total/2)
}

// ShutdownGrace returns how long the kubelet holds up the host's shutdown for its pods at most. It is 0 if it does not.
func (c Config) ShutdownGrace() time.Duration {
	if !c.Systemd || c.Node.Self.IsGateway() {
		return 0
	}
	total, _ := c.shutdownPeriods()
	for _, priority := range c.tenantSettings().ByPriority {
		total += time.Duration(priority.Seconds) * time.Second
	}
	return total
}

// kubeReserved adds to the tenant's reservations those for each resource of which it reserves nothing itself.
func (c Config) kubeReserved(wanted api.Kubelet) map[string]resource.Quantity {
	const mebibyte = 1 << 20
	cpus, memory := c.Defaults.CPUs, c.Defaults.Memory/mebibyte
	if memory == 0 || c.kubeletFlag("kube-reserved") != "" || c.kubeletFlag("system-reserved") != "" {
		return wanted.KubeReserved
	}
	millicores, mebibytes := min(50+10*cpus, 1000), min(256+memory/32, 4096)
	if c.Node.Self.IsControlPlane() {
		millicores, mebibytes = millicores+min(150+40*cpus, 3000), mebibytes+min(384+memory/16, 12288)
	}
	reserved := map[string]resource.Quantity{
		"cpu": *resource.NewMilliQuantity(millicores, resource.DecimalSI),
		// A host's memory differs by a little from one kernel to the next.
		"memory": *resource.NewQuantity(min(mebibytes, memory/2)/32*32*mebibyte, resource.BinarySI),
	}
	// The memory manager's reservations must add up to exactly what the tenant has counted.
	if len(c.tenantSettings().ReservedMemory) > 0 || c.kubeletFlag("reserved-memory") != "" {
		delete(reserved, "memory")
	}
	for name := range wanted.SystemReserved {
		delete(reserved, name)
	}
	maps.Copy(reserved, wanted.KubeReserved)
	return reserved
}

// Allocatable returns what a worker of a size would leave to pods. Reservations made by flags are not counted.
func Allocatable(cpus, memory int64, wanted api.Kubelet) protocol.Amounts {
	c := Config{Node: &protocol.Node{Options: map[protocol.Tier]protocol.Options{protocol.TierNode: {Kubelet: wanted}}}}
	c.Defaults = Defaults{CPUs: cpus, Memory: memory}
	threshold, _ := resource.ParseQuantity(cmp.Or(wanted.EvictionHard["memory.available"], "100Mi"))
	left := protocol.Amounts{corev1.ResourceCPU: 1000 * cpus, corev1.ResourceMemory: memory - threshold.Value(), corev1.ResourcePods: int64(c.maxPods(int(wanted.MaxPods)))}
	for _, reserved := range []map[string]resource.Quantity{c.kubeReserved(wanted), wanted.SystemReserved} {
		left.Add(protocol.AmountsOf(corev1.ResourceList{corev1.ResourceCPU: reserved["cpu"], corev1.ResourceMemory: reserved["memory"]}), -1)
	}
	return left
}

// withTenantSettings lays a group's kubelet.config over Muster's configuration.
func withTenantSettings(config kubeletConfig, wanted api.Kubelet) []byte {
	var own, tenant map[string]json.RawMessage
	if wanted.Config == nil || json.Unmarshal(encode(config), &own) != nil || json.Unmarshal(wanted.Config.Raw, &tenant) != nil {
		return encode(config)
	}
	maps.Copy(own, tenant)
	return encode(own)
}
