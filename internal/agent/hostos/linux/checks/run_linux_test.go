package checks

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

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
		if check.Severity.Blocks() && check.Name != "kubelet" {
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
	listen("127.0.0.53:53")
	expect(t, outcome(t, "ports", false), ok, "free")
	listen("127.0.0.1:10255")
	expect(t, outcome(t, "ports", false), warns, "10255")
	listen("[::1]:6443")
	expect(t, outcome(t, "ports", false), fails, fmt.Sprintf("in use: 6443/tcp by %q, 10255/tcp", thisHost(Options{}).read("/proc/self/comm")))
	expect(t, outcome(t, "ports", true), ok, "cluster")
	tunnel, err := net.ListenPacket("udp", ":8472")
	if err != nil {
		t.Fatal(err)
	}
	defer tunnel.Close()
	expect(t, outcome(t, "ports", false), fails, "8472/udp")
}

func TestAFirewallFailsUntilItsFixIsApplied(t *testing.T) {
	testenv.NeedRoot(t)
	t.Cleanup(func() { command(t, "nft", "flush", "ruleset") })
	for name, hook := range map[string]string{"forwarding": "forward", "firewall": "input"} {
		expect(t, outcome(t, name, false), ok, "no chain")
		command(t, "nft", "table inet site { chain "+hook+" { type filter hook "+hook+" priority 0; reject; }; }")
		found := outcome(t, name, false)
		expect(t, found, fails, "chain "+hook+" of nftables table inet site drops")
		command(t, "sh", "-ec", strings.Split(found.Fix, "`")[1])
		expect(t, outcome(t, name, false), ok, "no chain")
	}
}

func TestWhatNftDoesIsToldFromWhatTheKernelLacks(t *testing.T) {
	testenv.NeedRoot(t)
	const current = `[ $1 != --version ] || exec echo "nftables v1.0.9 (Old Doc Yak #3)"; `
	for name, c := range map[string]struct {
		script   string
		patience time.Duration
		severity api.Severity
		found    string
	}{
		"a refusal":  {current + "echo 'No such file or directory' >&2; exit 1", time.Minute, fails, "the kernel lacks nftables"},
		"too old":    {`echo "nftables v0.9.8 (E.D.S.)"`, time.Minute, fails, "nft is version 0.9.8, and kube-proxy needs 1.0.1"},
		"a timeout":  {current + "exec sleep 600", 300 * time.Millisecond, api.CheckUnknown, "could not be checked: nft did not answer in time"},
		"the killer": {current + "kill -9 $$", time.Minute, api.CheckUnknown, "could not be checked: nft --check -f -: signal: killed"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			if err := os.WriteFile(dir+"/nft", []byte("#!/bin/sh\n"+c.script), 0o755); err != nil {
				t.Fatal(err)
			}
			t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
			ctx, cancel := context.WithTimeout(t.Context(), c.patience)
			defer cancel()
			expect(t, thisHost(Options{}).checkNetfilter(ctx, api.HostCheck{}), c.severity, c.found)
		})
	}
}

func BenchmarkRun(b *testing.B) {
	testenv.NeedRoot(b)
	options := Options{DataDir: b.TempDir()}
	for b.Loop() {
		Run(b.Context(), options)
	}
}
