package kubeconf

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// nodeWith returns a host of a group under systemd, whose kubelet settings are given as YAML.
func nodeWith(t *testing.T, group string, defaults Defaults, settings string) Config {
	var kubelet api.Kubelet
	if err := yaml.UnmarshalStrict([]byte(settings), &kubelet); err != nil {
		t.Fatal(err)
	}
	config := withOptions(protocol.TierNode, protocol.Options{Kubelet: kubelet, Args: map[api.Program]map[string]string{api.ProgramKubelet: kubelet.ExtraArgs}})
	config.Systemd, config.Defaults, config.Node.Self.Group = true, defaults, group
	return config
}

func kubeletField(t *testing.T, config Config, name string) string {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(config.Kubelet().Files[config.KubeletConfig()], &fields); err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(strings.ReplaceAll(string(fields[name]), `"`, "")), "")
}

func TestReservationsFollowTheHostsSizeAndYieldToTheTenants(t *testing.T) {
	small, large := Defaults{CPUs: 1, Memory: 2 << 30}, Defaults{CPUs: 128, Memory: 1 << 40}
	for _, c := range []struct {
		group          string
		host           Defaults
		settings, want string
	}{
		{"web", small, "", "{cpu:60m,memory:320Mi}"},
		{api.ControlPlaneGroup, small, "", "{cpu:250m,memory:832Mi}"},
		{api.ControlPlaneGroup, Defaults{CPUs: 1, Memory: 1 << 30}, "", "{cpu:250m,memory:512Mi}"},
		{"web", Defaults{CPUs: 16, Memory: 64 << 30}, "", "{cpu:210m,memory:2304Mi}"},
		{"web", large, "", "{cpu:1,memory:4Gi}"},
		{api.ControlPlaneGroup, large, "", "{cpu:4,memory:16Gi}"},
		{"web", Defaults{}, "", ""},
		{"web", small, "kubeReserved: {memory: 0, pid: 100}", "{cpu:60m,memory:0,pid:100}"},
		{"web", small, "systemReserved: {cpu: 1}", "{memory:320Mi}"},
		{"web", small, "extraArgs: {system-reserved: cpu=1}", ""},
		{"web", small, "config: {reservedMemory: [{numaNode: 0}]}", "{cpu:60m}"},
	} {
		if got := kubeletField(t, nodeWith(t, c.group, c.host, c.settings), "kubeReserved"); got != c.want {
			t.Errorf("%s on %+v with %q reserves %s, not %s", c.group, c.host, c.settings, got, c.want)
		}
	}
}

func TestShutdownGraceIsWhatTheKubeletIsGiven(t *testing.T) {
	for settings, want := range map[string]struct {
		periods string
		grace   time.Duration
	}{
		"":                                   {"10m0s 1m0s", 10 * time.Minute},
		"config: {shutdownGracePeriod: 30s}": {"30s 15s", 30 * time.Second},
		"config: {shutdownGracePeriod: 0s}":  {"0s ", 0},
		"config: {shutdownGracePeriodCriticalPods: 20m}":                                                                              {"29m0s 20m", 29 * time.Minute},
		"config: {featureGates: {GracefulNodeShutdown: false}}":                                                                       {" ", 0},
		"extraArgs: {feature-gates: GracefulNodeShutdown=false}":                                                                      {" ", 0},
		"config: {shutdownGracePeriodByPodPriority: [{shutdownGracePeriodSeconds: 5}, {priority: 9, shutdownGracePeriodSeconds: 7}]}": {" ", 12 * time.Second},
	} {
		config := nodeWith(t, "web", Defaults{Settings: true}, settings)
		periods := kubeletField(t, config, "shutdownGracePeriod") + " " + kubeletField(t, config, "shutdownGracePeriodCriticalPods")
		if periods != want.periods || config.ShutdownGrace() != want.grace {
			t.Errorf("with %q the kubelet has %q and the host waits %s; want %+v", settings, periods, config.ShutdownGrace(), want)
		}
	}
	withheld, plain := nodeWith(t, "web", Defaults{}, ""), nodeWith(t, "web", Defaults{Settings: true}, "")
	plain.Systemd = false
	for _, config := range []Config{withheld, plain} {
		if period := kubeletField(t, config, "shutdownGracePeriod"); period != "" || config.ShutdownGrace() != 0 {
			t.Errorf("%+v has a period of %q, and waits %s", config.Host, period, config.ShutdownGrace())
		}
	}
}

func TestEveryKubeletFieldOfMustersIsOwnedOrTunable(t *testing.T) {
	const tunable = " clusterDNS resolvConf volumePluginDir oomScoreAdj failSwapOn failCgroupV1 makeIPTablesUtilChains shutdownGracePeriod shutdownGracePeriodCriticalPods "
	config := nodeWith(t, "web", Defaults{Settings: true, CPUs: 1, Memory: 1 << 30}, "")
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(config.Kubelet().Files[config.KubeletConfig()], &fields); err != nil {
		t.Fatal(err)
	}
	for name := range fields {
		if (api.WhyOwnedByKubeletConfig(name) != "") == strings.Contains(tunable, " "+name+" ") {
			t.Errorf("%s must be in exactly one of api's ownedKubeletFields and this test's tunable", name)
		}
	}
}

func TestHandlersReachContainerdAfterTheDropIns(t *testing.T) {
	config := withOptions(protocol.TierNode, protocol.Options{RuntimeHandlers: []api.RuntimeHandler{
		{Name: "crun", Options: map[string]string{"BinaryName": `/a"b`, "NoPivotRoot": "true", "IoUid": "7", "ShimCgroup": "007"}},
		{Name: "kata", Type: "io.containerd.kata.v2", Shim: "/opt/kata/shim", PodAnnotations: []string{"io.katacontainers.*"}, PrivilegedWithoutHostDevices: true},
	}})
	config.Systemd, config.Defaults.Settings = true, true
	containerd := config.Containerd()
	if main := string(containerd.Files[strings.TrimPrefix(containerd.Args[0], "--config=")]); !strings.Contains(main, `["/etc/containerd/conf.d/*.toml", "/node/conf/containerd.toml"]`) {
		t.Errorf("containerd starts with\n%s", main)
	}
	for _, want := range []string{
		"enable_cdi = true\n",
		".crun.options]\nRoot = \"/run/muster/runc\"\nSystemdCgroup = true\nBinaryName = \"/a\\\"b\"\nIoUid = 7\nNoPivotRoot = true\nShimCgroup = \"007\"\n",
		".kata]\nruntime_type = \"io.containerd.kata.v2\"\nruntime_path = \"/opt/kata/shim\"\npod_annotations = [\"io.katacontainers.*\"]\nprivileged_without_host_devices = true\n",
	} {
		if own := string(containerd.Files["/node/conf/containerd.toml"]); !strings.Contains(own, want) {
			t.Errorf("%q is not in\n%s", want, own)
		}
	}
}

func TestLayersAreSyncedOnlyOnceANodeHasTheSettings(t *testing.T) {
	for _, settings := range []bool{false, true} {
		config := nodeWith(t, "web", Defaults{Settings: settings}, "")
		if file := string(config.Containerd().Files[config.Conf("containerd.toml")]); strings.Contains(file, "sync_fs") != settings {
			t.Errorf("with the settings %t, containerd has\n%s", settings, file)
		}
	}
}
