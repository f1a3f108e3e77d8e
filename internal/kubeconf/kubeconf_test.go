package kubeconf

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/protocol"
)

func dualStack(host Host) Config {
	prefixes := func(texts ...string) (all []netip.Prefix) {
		for _, text := range texts {
			all = append(all, netip.MustParsePrefix(text))
		}
		return all
	}
	self := protocol.Peer{Name: "h1", Group: "control-plane", Addresses: prefixes("10.0.0.1/24", "fd00::1/64"), PodCIDRs: prefixes("fd01::/64", "10.1.0.0/28")}
	return Config{Host: host, Node: &protocol.Node{
		Self: self, Peers: []protocol.Peer{self}, ControlPlane: &protocol.ControlPlane{},
		Network: protocol.Network{PodCIDRs: prefixes("fd01::/56", "10.1.0.0/16"), ServiceCIDRs: prefixes("fd02::/112", "10.2.0.0/20"), APIPort: 6443},
	}}
}

func contentOf(program Program) string {
	for _, content := range program.Files {
		return string(content)
	}
	return ""
}

func TestContainerdAndKubeletAgreeOnTheCgroupDriver(t *testing.T) {
	for systemd, driver := range map[bool]string{true: `"cgroupDriver": "systemd"`, false: `"cgroupDriver": "cgroupfs"`} {
		config := dualStack(Host{Dir: "/node", Systemd: systemd})
		if !strings.Contains(contentOf(config.Kubelet()), driver) || strings.Contains(contentOf(config.Containerd()), "SystemdCgroup = true") != systemd {
			t.Errorf("with systemd %t:\n%s%s", systemd, contentOf(config.Kubelet()), contentOf(config.Containerd()))
		}
	}
}

func TestAddressesFollowTheClustersFamilyOrder(t *testing.T) {
	config := dualStack(Host{Dir: "/node"})
	args := slices.Concat(config.APIServer().Args, config.Kubelet().Args)
	for _, want := range []string{"--advertise-address=fd00::1", "--node-ip=fd00::1,10.0.0.1", "--service-cluster-ip-range=fd02::/112,10.2.0.0/20"} {
		if !slices.Contains(args, want) {
			t.Errorf("%s is not in %v", want, args)
		}
	}
	if kubelet := contentOf(config.Kubelet()); !strings.Contains(kubelet, `"maxPods": 13,`) {
		t.Errorf("a block of 16 addresses gives\n%s", kubelet)
	}
}
