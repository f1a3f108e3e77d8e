package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// decoded lays YAML documents over each other.
func decoded[T any](t *testing.T, documents ...string) *T {
	t.Helper()
	object := new(T)
	for _, document := range documents {
		if err := yaml.UnmarshalStrict([]byte(document), object); err != nil {
			t.Fatalf("%s: %v", document, err)
		}
	}
	return object
}

// expectFaults checks which fields are named; want separates them with spaces and leaves out "spec.".
func expectFaults(t *testing.T, input string, errs field.ErrorList, want string) {
	t.Helper()
	var got []string
	for _, err := range errs {
		got = append(got, strings.TrimPrefix(err.Field, "spec."))
	}
	if !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("%s: got %v, want faults in %q", input, errs, want)
	}
}

const smallestCluster = `{metadata: {name: shop}, spec: {controlPlane: {count: 3}}}`

func TestClusterFaults(t *testing.T) {
	cases := map[string]string{
		`version: "1.34", controlPlane: {count: 2}`:                                      "version controlPlane.count",
		`controlPlane: {standby: -1, spread: {max: -1}, minimum: {cpu: "-1"}}`:           "controlPlane.standby controlPlane.minimum.cpu controlPlane.spread.key controlPlane.spread.max",
		`workers: [{name: a}, {name: a}, {name: control-plane}, {name: B}, {}]`:          "workers[1].name workers[2].name workers[3].name workers[4].name",
		`workers: [{name: a, count: 900, standby: 97}]`:                                  "",
		`workers: [{name: a, count: 900, standby: 98}]`:                                  "workers",
		`workers: [{name: a, count: 2147483647}, {name: b, count: 2147483647}]`:          "workers",
		`workers: [{name: a, selector: {matchExpressions: [{key: a, operator: Near}]}}]`: "workers[0].selector.matchExpressions[0].operator",
		`manifests: [{secret: ""}, {secret: a, key: ../b}]`:                              "manifests[0].secret manifests[1].key manifests[1].key",
	}
	for network, want := range map[string]string{
		`podCIDRs: [10.0.0.0/16, "fd00::/56"], serviceCIDRs: [10.1.0.0/20, "fd01::/112"]`: "",
		`podCIDRs: [10.0.0.0/16], serviceCIDRs: [10.0.240.0/20]`:                          "",
		`podCIDRs: [10.0.0.0/16], serviceCIDRs: [10.0.0.0/16]`:                            "serviceCIDRs[0]",
		`podCIDRs: [10.0.0.0/16], serviceCIDRs: ["fd01::/112"]`:                           "serviceCIDRs",
		`podCIDRs: [10.0.0.0/16, 10.1.0.0/16]`:                                            "podCIDRs[1]",
		`podCIDRs: [10.0.0.0, "::ffff:10.0.0.0/112"], serviceCIDRs: [127.0.0.0/16]`:       "podCIDRs[0] podCIDRs[1] serviceCIDRs[0]",
		`podCIDRs: [10.0.0.0/23]`:                                                         "podCIDRs[0]",
		`podCIDRs: [10.0.0.0/23], nodeMaskSize: {ipv4: 25}`:                               "",
		`nodeMaskSize: {ipv4: 31, ipv6: -1}`:                                              "nodeMaskSize.ipv4 nodeMaskSize.ipv6",
		`serviceCIDRs: [10.0.0.0/11, "fd01::/126"]`:                                       "serviceCIDRs[0] serviceCIDRs[1]",
		`cni: calico, endpoint: {port: 65536, extraSANs: ["*.a.example", "a:1", "::1"]}`:  "endpoint.port endpoint.extraSANs[1] cni",
	} {
		var fields []string
		for name := range strings.FieldsSeq(want) {
			fields = append(fields, "network."+name)
		}
		cases["network: {"+network+"}"] = strings.Join(fields, " ")
	}
	for _, port := range []int{protocol.LocalAPIPort, protocol.EtcdClientPort, protocol.EtcdPeerPort, protocol.KubeletPort} {
		cases[fmt.Sprintf("network: {endpoint: {port: %d}}", port)] = "network.endpoint.port"
	}
	for spec, want := range cases {
		expectFaults(t, spec, decoded[api.Cluster](t, smallestCluster, "spec: {"+spec+"}").Validate(), want)
	}
}

func TestWhatMayChangeOnceAClusterHoldsHosts(t *testing.T) {
	queued := decoded[api.Cluster](t, smallestCluster)
	placed := decoded[api.Cluster](t, smallestCluster, `status: {version: v1.34.3, podCIDRs: [10.244.0.0/16]}`)
	for spec, want := range map[string]string{
		`workers: [{name: a, count: 5}], controlPlane: {standby: 2}`:                                     "",
		`version: v1.34.3, network: {podCIDRs: [10.244.0.0/16], cni: builtin, endpoint: {port: 6443}}`:   "",
		`version: v1.35.0, controlPlane: {count: 5}`:                                                     "",
		`version: v1.34.1, controlPlane: {count: 5}`:                                                     "",
		`version: v1.36.0, controlPlane: {count: 5}`:                                                     "version",
		`version: v1.33.9, controlPlane: {count: 5}`:                                                     "version",
		`network: {podCIDRs: [10.1.0.0/16], nodeMaskSize: {ipv4: 25}, endpoint: {port: 443}, cni: none}`: "network.podCIDRs network.nodeMaskSize.ipv4 network.endpoint.port network.cni",
	} {
		changed := decoded[api.Cluster](t, smallestCluster, "spec: {"+spec+"}")
		expectFaults(t, spec, changed.ValidateUpdate(placed), want)
		expectFaults(t, spec+" while queued", changed.ValidateUpdate(queued), "")
	}
}

func TestHostFaults(t *testing.T) {
	for document, want := range map[string]string{
		`spec: {address: "fd00::1", bmc: {address: 10.9.0.1, credentials: {name: a}}}`: "",
		`metadata: {name: LAB7}`:                            "metadata.name",
		`metadata: {name: ` + strings.Repeat("a", 64) + `}`: "metadata.name",
		`spec: {address: 10.0.0.1/24, bmc: {address: "ftp://a", tls: {insecure: true, fingerprint: a}}}`: "address bmc.address bmc.tls.fingerprint bmc.tls",
		`spec: {bmc: {address: "ipmi://root:hunter2@10.9.0.1"}}`:                                         "bmc.address",
	} {
		errs := decoded[api.Host](t, `metadata: {name: h1.example}`, document).Validate()
		expectFaults(t, document, errs, want)
		if strings.Contains(fmt.Sprint(errs), "hunter2") {
			t.Errorf("the refusal repeats a password: %v", errs)
		}
	}
}

func releaseFor(architectures ...string) *api.Release {
	release := &api.Release{}
	release.Name = "v1.34.3"
	for _, architecture := range architectures {
		for _, name := range append(api.RequiredPrograms(), "cni/host-local") {
			release.Spec.Files = append(release.Spec.Files,
				api.ReleaseFile{Name: name, Architecture: architecture, Digest: "sha256:" + strings.Repeat("a", 64), Size: 1})
		}
	}
	return release
}

func TestReleaseFaults(t *testing.T) {
	for _, name := range []string{"../kubelet", "cni/../x", "/bin/sh", "cni", "cni/", "a/b", "-rf", "a\n", "etcd"} {
		release := releaseFor("amd64")
		release.Spec.Files[6].Name = name
		expectFaults(t, name, release.Validate(), "files[6].name")
	}
	incomplete := releaseFor("amd64", "arm64")
	incomplete.Name, incomplete.Spec.Files = "latest", incomplete.Spec.Files[:8]
	expectFaults(t, "incomplete", incomplete.Validate(), "metadata.name files")

	old, changed := releaseFor("amd64"), releaseFor("amd64")
	changed.Spec.Files[0].Size++
	expectFaults(t, "a changed file", changed.ValidateUpdate(old), "files")
	expectFaults(t, "another architecture instead", releaseFor("arm64").ValidateUpdate(old), "files")
	expectFaults(t, "another architecture too", releaseFor("arm64", "amd64").ValidateUpdate(old), "")
}
