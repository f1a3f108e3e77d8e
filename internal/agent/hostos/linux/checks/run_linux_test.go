package checks

import (
	"fmt"
	"net"
	"os/exec"
	"slices"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

func outcome(t *testing.T, name string, claimed bool) api.HostCheck {
	t.Helper()
	all := Run(t.Context(), Options{Claimed: claimed, DataDir: t.TempDir()})
	return all[slices.IndexFunc(all, func(c api.HostCheck) bool { return c.Name == name })]
}

func command(t *testing.T, program string, args ...string) {
	t.Helper()
	if output, err := exec.Command(testenv.Tool(t, program), args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v: %s", program, args, err, output)
	}
}

func TestAMachineThatRunsLabsFailsNothingAndSaysTheSameTwice(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Need(t, "nft", "iptables")
	options := Options{DataDir: t.TempDir()}
	first := Run(t.Context(), options)
	for _, check := range first {
		t.Logf("%+v", check)
		// The developer's machine may have a kubelet of its own.
		if check.Severity == api.CheckFailed && check.Name != "kubelet" {
			t.Errorf("failed: %+v", check)
		}
	}
	if second := Run(t.Context(), options); !slices.Equal(first, second) {
		t.Errorf("the second run differs:\n%+v\n%+v", first, second)
	}
}

func TestPortsInUse(t *testing.T) {
	testenv.NeedRoot(t)
	listen := func(address string) {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
	}
	listen("127.0.0.1:8080")
	expect(t, outcome(t, "ports", false), ok, "free")
	listen("127.0.0.1:10255")
	expect(t, outcome(t, "ports", false), warns, "10255")
	listen("[::1]:6443")
	expect(t, outcome(t, "ports", false), fails, fmt.Sprintf("in use: 6443 by %q, 10255", thisHost(Options{}).read("/proc/self/comm")))
	expect(t, outcome(t, "ports", true), ok, "cluster")
}

func TestAForwardPolicyOfDropFailsUntilTheFixIsApplied(t *testing.T) {
	testenv.NeedRoot(t)
	t.Cleanup(func() { command(t, "nft", "flush", "ruleset") })
	expect(t, outcome(t, "forwarding", false), ok, "no chain")
	command(t, "iptables-nft", "-P", "FORWARD", "DROP")
	expect(t, outcome(t, "forwarding", false), fails, "chain FORWARD")
	command(t, "iptables-nft", "-I", "FORWARD", "-i", "muster0", "-j", "ACCEPT")
	command(t, "iptables-nft", "-I", "FORWARD", "-o", "muster0", "-j", "ACCEPT")
	expect(t, outcome(t, "forwarding", false), ok, "no chain")
}

func TestAnInputPolicyOfDropWarns(t *testing.T) {
	testenv.NeedRoot(t)
	t.Cleanup(func() { command(t, "nft", "flush", "ruleset") })
	h := thisHost(Options{})
	command(t, "nft", "add table inet site; add chain inet site in { type filter hook input priority 0; }")
	if found := h.droppingInputChains(t.Context()); len(found) > 0 {
		t.Errorf("a chain that accepts was reported: %v", found)
	}
	command(t, "nft", "add chain inet site in { policy drop; }")
	expect(t, outcome(t, "firewall", false), warns, "chain in of nftables table inet site")
}

func TestFirewallManagersWarn(t *testing.T) {
	h := fakeHost(t, files{"/etc/ufw/ufw.conf": "# ENABLED=yes starts it\nENABLED=no\n"})
	expect(t, h.checkFirewall(h.processes(), nil), ok, "nothing drops")
	h = fakeHost(t, files{"/etc/ufw/ufw.conf": "ENABLED=yes\n"}, running("4", "firewalld", "python3"))
	expect(t, h.checkFirewall(h.processes(), nil), warns, "ufw is enabled; firewalld is running")
}

func BenchmarkRun(b *testing.B) {
	testenv.NeedRoot(b)
	options := Options{DataDir: b.TempDir()}
	for b.Loop() {
		Run(b.Context(), options)
	}
}
