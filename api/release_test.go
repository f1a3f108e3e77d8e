package api_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func TestAClusterGetsTheNewestRevisionAndStaysOnIt(t *testing.T) {
	var releases []*api.Release
	for _, name := range []string{"v1.33.4", "v1.34.3", "v1.34.3-r10", "v1.34.3-r2", "v1.99.0"} {
		release := &api.Release{}
		release.Name, releases = name, append(releases, release)
	}
	for _, c := range [][3]string{
		{"", "", "v1.34.3-r10"}, {"v1.34.3", "", "v1.34.3-r10"}, {"v1.34.3", "v1.33.4", "v1.34.3-r10"},
		{"", "v1.34.3", "v1.34.3"}, {"v1.34.3", "v1.34.3", "v1.34.3"}, {"v1.34.3", "v1.34.3-r2", "v1.34.3-r2"},
		{"v1.34.3-r2", "v1.34.3", "v1.34.3-r2"}, {"v1.34.3-r1", "v1.34.3-r2", "v1.34.3"},
		{"v1.34.3-r3", "v1.34.3", "v1.34.3-r3"}, {"v1.35.0-r1", "", "v1.35.0"},
	} {
		if got := api.ChooseRelease(slices.Values(releases), c[0], c[1]); got != c[2] {
			t.Errorf("with version %q and Release %q a cluster gets %s, not %s", c[0], c[1], got, c[2])
		}
	}
}

func TestAReleaseKeepsItsNameAndVersions(t *testing.T) {
	for name, faults := range map[string]string{"v1.34.3-r2": "", "v1.34.3-r1": "metadata.name", "v1.34.3-r02": "metadata.name"} {
		release := releaseFor("amd64")
		release.Name = name
		expectFaults(t, name, release.Validate(), faults)
	}
	with := func(etcd, runc string) *api.Release {
		release := releaseFor("amd64")
		release.Spec.Versions = api.ProgramVersions{Etcd: etcd, Runc: runc}
		return release
	}
	expectFaults(t, "filled in", with("v3.7.4", "v1.5.2").ValidateUpdate(with("v3.7.4", "")), "")
	expectFaults(t, "changed", with("v3.6.4", "").ValidateUpdate(with("v3.7.4", "v1.5.2")), "versions.etcd versions.runc")
	expectFaults(t, "malformed", with("v3.7.4", "1.5").ValidateUpdate(with("v3.7.4", "")), "versions.runc")
}

func TestEachProgramsStepIsJudged(t *testing.T) {
	// A program is name@version, or has no file. Its digest is the same text.
	release := func(programs string) *api.Release {
		r := &api.Release{}
		r.Name = "v1.34.3"
		for program := range strings.FieldsSeq(programs) {
			name, version, _ := strings.Cut(program, "@")
			r.Spec.Files = append(r.Spec.Files, api.ReleaseFile{Name: name, Architecture: "amd64", Digest: program})
			if known := r.Spec.Versions.ByFile()[name]; known != nil && version[0] == 'v' {
				*known = version
			}
		}
		r.Spec.Files = append(r.Spec.Files, api.ReleaseFile{Name: "kube-proxy", Architecture: "amd64"})
		return r
	}
	for _, c := range [][3]string{
		{"etcd@v3.6.4", "etcd@v3.7.0", "in place"}, {"etcd@v3.7.4", "etcd@v3.7.1", "in place"}, {"etcd@unknown", "etcd@v3.5.0", "in place"},
		{"etcd@v3.7.4", "etcd@v3.6.9", "cannot go back"}, {"etcd@v3.5.26", "etcd@v3.7.4", "etcd v3.6 first"},
		{"containerd@v2.3.1", "containerd@v2.3.7", "in place"}, {"containerd@v2.2.0", "containerd@v2.3.7", "in place"},
		{"containerd@v1.7.29", "containerd@v2.3.7", "in place"}, {"containerd@unknown runc@v1.3.3", "containerd@unknown runc@v1.5.2", "in place"},
		{"containerd@v1.7.29", "containerd@v2.1.5", "drained"}, {"containerd@v2.1.5", "containerd@v2.3.7", "drained"},
		{"containerd@v1.6.20", "containerd@v2.3.7", "drained"}, {"containerd@v2.3.7", "containerd@v2.2.0", "drained"},
		{"", "containerd@v2.3.7", "drained"}, {"containerd@v2.3.7", "", "drained"}, {"containerd@unknown", "containerd@v2.3.7", "drained"},
		{"runc@v1.5.2", "runc@v1.4.1", "drained"}, {"cni/bridge@v1.9.1", "cni/bridge@v1.8.0", "drained"}, {"kubelet@a", "kubelet@b", "drained"},
	} {
		from, to := release(c[0]), release(c[1])
		got := to.Objection(from)
		if got == "" {
			got = map[bool]string{true: "in place", false: "drained"}[to.KeepsPodsOf(from)]
		}
		if !strings.Contains(got, c[2]) {
			t.Errorf("from %q to %q: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
	old := release("containerd@v1.7.29")
	for name, why := range map[string]string{"v1.30.9": "newer version", "v1.38.0-r2": "containerd v2.2", "v1.36.0": "containerd v2.2", "v1.35.0": ""} {
		if old.Name = name; !strings.Contains(old.Unsupported(), why) || (why == "") != (old.Unsupported() == "") {
			t.Errorf("%s with containerd 1.7: got %q, want %q", name, old.Unsupported(), why)
		}
	}
}

func TestRuntimeOptionsAreValidated(t *testing.T) {
	for _, c := range [][2]string{
		{`kubelet: {config: {serializeImagePulls: false, clusterDNS: [10.0.0.1]}}`, ""},
		{`kubelet: {config: {authorization: {mode: AlwaysAllow}, maxPods: 5, staticPodPath: /etc/muster/files/pod.yaml}}`,
			"controlPlane.kubelet.config.authorization controlPlane.kubelet.config.maxPods controlPlane.kubelet.config.staticPodPath"},
		{`kubelet: {config: [a]}`, "controlPlane.kubelet.config"},
		{`kubelet: {config: {providerID: ` + strings.Repeat("x", 20_000) + `}}`, "controlPlane.kubelet.config"},
		{`runtimeHandlers: [{name: gvisor, type: io.containerd.runsc.v1, shim: /opt/shim, options: {Root: /run/a}, podAnnotations: ["dev.gvisor.*"]}]`, ""},
		{`runtimeHandlers: [{name: runc}, {name: a.b}, {name: c, type: "x\"]"}, {name: c, shim: shim}]`,
			"controlPlane.runtimeHandlers[0].name controlPlane.runtimeHandlers[1].name controlPlane.runtimeHandlers[2].type controlPlane.runtimeHandlers[3].name controlPlane.runtimeHandlers[3].shim"},
		{`runtimeHandlers: [{name: a, options: {A: "\n", a=b: c, root: /}, podAnnotations: ["\a"]}]`,
			"controlPlane.runtimeHandlers[0].options[A] controlPlane.runtimeHandlers[0].options[a=b] controlPlane.runtimeHandlers[0].options[root] controlPlane.runtimeHandlers[0].podAnnotations[0]"},
	} {
		expectFaults(t, c[0], decoded[api.Cluster](t, smallestCluster, "spec: {controlPlane: {"+c[0]+"}}").Validate(), c[1])
	}
}
