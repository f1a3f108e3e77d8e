package podnet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/testenv"
)

// portmapTable has the shape of what portmap writes on a host without iptables.
const portmapTable = `nft 'table ip cni_hostport {
	chain hostports { tcp dport 80 dnat to 10.244.0.2:8080 comment "web"; }
	chain prerouting { type nat hook prerouting priority dstnat; jump hostports; }; }'`

func (m *machine) record(name, content string) {
	m.Must(func() error {
		_ = os.MkdirAll(m.dirs.results, 0o755)
		return os.WriteFile(filepath.Join(m.dirs.results, name), []byte(content), 0o644)
	})
}

func TestRemoveTakesPortmapsOwnTable(t *testing.T) {
	h := newSite(t).host(1, ipv4)
	h.Sh(portmapTable)
	h.Must(h.dirs.remove)
	if left := h.Sh("nft list ruleset"); left != "" {
		t.Errorf("this is left:\n%s", left)
	}

	h.Sh(portmapTable + `; nft add rule ip cni_hostport hostports tcp dport 81 dnat to 10.88.0.2 comment theirs`)
	h.record("podman-theirs-eth0", `{"containerId": "theirs", "networkName": "podman", "cniArgs": [["K8S_POD_NAME", "theirs"]]}`)
	h.record("cbr0-web-eth0", `{"containerId": "web", "networkName": "cbr0", "cniArgs": [["K8S_POD_NAME", "web"], ["K8S_POD_UID", "1"]]}`)
	h.Must(h.dirs.remove)
	if left := h.Sh("nft list ruleset"); strings.Contains(left, "web") || !strings.Contains(left, "theirs") || !strings.Contains(left, "jump hostports") {
		t.Errorf("want the other runtime's rules, and only those:\n%s", left)
	}
}

func TestHostPortsComeBackWithoutIptables(t *testing.T) {
	s := newRouter(t)
	h := s.host(1, ipv4)
	h.dirs.plugins = os.Getenv("MUSTER_RELEASE") + "/runtime/cni"
	testenv.Need(t, h.dirs.plugins+"/portmap")
	tools := t.TempDir()
	for _, name := range []string{"nft", "sh", "ip"} {
		h.Must(func() error { return os.Symlink(testenv.Tool(t, name), filepath.Join(tools, name)) })
	}
	t.Setenv("PATH", tools)
	cluster(onlyIPv4, h)
	web := h.pod("web", 80)
	rules := h.Sh("nft list table ip cni_hostport")
	for _, damage := range []string{":", "nft flush ruleset"} {
		h.Sh("%s", damage)
		h.apply()
		s.reaches(web, h.address(ipv4), 80)
		if diff := cmp.Diff(rules, h.Sh("nft list table ip cni_hostport")); diff != "" {
			t.Errorf("after %s:\n%s", damage, diff)
		}
	}
	h.Must(h.dirs.remove)
	if left := h.Sh("nft list ruleset"); left != "" {
		t.Errorf("this is left:\n%s", left)
	}
}

func TestARepairOfHostPortsThatIsCutOffIsFinished(t *testing.T) {
	s := newRouter(t)
	h := s.host(1, ipv4)
	cluster(onlyIPv4, h)
	web := h.pod("web", 80)
	h.Sh("iptables -t nat -F; iptables -t nat -X")

	halting := h.dirs
	halting.plugins = t.TempDir()
	const entryRuleOnly = "#!/bin/sh\niptables -t nat -N CNI-HOSTPORT-DNAT; iptables -t nat -A PREROUTING -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT; exit 1"
	h.Must(func() error {
		if err := os.WriteFile(halting.plugins+"/portmap", []byte(entryRuleOnly), 0o755); err != nil {
			return err
		}
		if halting.restoreHostPorts() == nil {
			t.Error("a failed repair is not reported")
		}
		return nil
	})
	h.apply()
	s.reaches(web, h.address(ipv4), 80)
}
