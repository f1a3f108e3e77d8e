package kubeconf

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/muster/muster/internal/protocol"
)

func TestPodsAskKubeDNSFirstOnlyUnderAnotherCNI(t *testing.T) {
	for _, c := range []struct {
		services         string
		ownCNI, settings bool
		want             string
	}{
		{"10.96.0.0/16", false, true, "169.254.20.10"},
		{"10.96.0.0/16", true, true, "10.96.0.10 169.254.20.10"},
		{"10.96.0.0/16", true, false, "169.254.20.10"},
		{"10.96.0.0/29", true, true, "169.254.20.10"},
		{"fd96::/112", true, true, "fd96::a fd6d:7573:7465::10"},
	} {
		ranges := []netip.Prefix{netip.MustParsePrefix(c.services)}
		config := Config{Node: &protocol.Node{Network: protocol.Network{PodCIDRs: ranges, ServiceCIDRs: ranges, OwnCNI: c.ownCNI}}}
		if config.Defaults.Settings = c.settings; strings.Join(config.clusterDNS(), " ") != c.want {
			t.Errorf("for %+v they ask %v", c, config.clusterDNS())
		}
	}
}
