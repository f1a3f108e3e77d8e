package api_test

import (
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func TestOptionsAreValidated(t *testing.T) {
	for _, c := range [][2]string{
		{`extraArgs: {apiServer: {oidc-client-id: "--etcd-servers=x\n\"'", v: "", audit-log-path: "-"}, etcd: {quota-backend-bytes: "1"}}`, ""},
		{`extraArgs: {apiServer: {etcd-servers: x, etcd_servers: x, --v: "1", "v=1": x}}`,
			"extraArgs.apiServer[--v] extraArgs.apiServer[etcd-servers] extraArgs.apiServer[etcd_servers] extraArgs.apiServer[v=1]"},
		{`extraArgs: {etcd: {data-dir: /, force-new-cluster: "true"}, kubelet: {root-dir: /}}`, "extraArgs.etcd[data-dir] extraArgs.etcd[force-new-cluster] extraArgs.kubelet[root-dir]"},
		{`extraArgs: {scheduler: {v: "\0", vmodule: ` + strings.Repeat("x", 5000) + `}}`, "extraArgs.scheduler[v] extraArgs.scheduler[vmodule]"},
		{`extraArgs: {apiServer: {audit-log-path: /var/log/kubernetes/../../../etc/passwd}}`, "extraArgs.apiServer[audit-log-path]"},
		{`extraArgs: {kubeProxy: {v: "2"}}, network: {kubeProxy: none}`, "extraArgs.kubeProxy"},
		{`extraArgs: {scheduler: {config: /etc/muster/files/s.yaml}}, files: [{name: s.yaml, secret: s, program: scheduler}]`, ""},
		{`extraArgs: {scheduler: {config: /etc/muster/files/s.yaml}}, files: [{name: s.yaml, secret: s}]`, "extraArgs.scheduler[config]"},
		{`files: [{name: ../passwd, secret: s}, {name: /etc/passwd, secret: s}, {name: "..", secret: s}, {name: a/b, secret: s}, {secret: s}]`,
			"files[0].name files[1].name files[2].name files[3].name files[4].name"},
		{`files: [{name: a, secret: other/s, program: containerd}, {name: a, secret: s, key: a/b}]`, "files[0].secret files[0].program files[1].name files[1].key"},

		{`registries: {"[fd00::1]:5000": {}, docker.io: {mirrors: ["http://10.0.0.1:5000", "https://m.example/v2/hub"], caRef: {name: ca}}}`, ""},
		{`registries: {"..": {}, "a/b": {}, "https://docker.io": {}}`, "registries[..] registries[a/b] registries[https://docker.io]"},
		{`registries: {a: {mirrors: [m.example, "https://m\"]\n[x", "https://m/", "https://m/"]}}`, "registries[a].mirrors[0] registries[a].mirrors[1] registries[a].mirrors[3]"},
		{`registries: {a: {mirrors: ["http://m"], authRef: {namespace: rival, name: s}}}`, "registries[a].mirrors[0] registries[a].authRef.namespace"},
		{`proxy: {}`, ""},
		{`proxy: {https: "http://p:3128", noProxy: [.corp, "*.corp", "10.0.0.0/8", "fd00::1", "a.example:443"]}`, ""},
		{`proxy: {http: "p:3128", noProxy: ["a,b", "a\nb", "fe80::1%a,b"]}`, "proxy.http proxy.noProxy[0] proxy.noProxy[1] proxy.noProxy[2]"},
		{`proxy: {noProxy: [a]}`, "proxy.https"},
		{`storage: {local: nfs}`, "storage.local"},

		{`workers: [{name: a, nodeLabels: {node-role.kubernetes.io/web: ""}, taints: [{key: a, effect: NoSchedule}, {key: a, effect: NoExecute}]}]`, ""},
		{`workers: [{name: a, nodeLabels: {muster.dev/group: b, kubernetes.io/hostname: c}}]`, "workers[0].nodeLabels[kubernetes.io/hostname] workers[0].nodeLabels[muster.dev/group]"},
		{`workers: [{name: a, taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}, {key: a, value: "a b"}, {key: a}]}]`,
			"workers[0].taints[0].key workers[0].taints[1].value workers[0].taints[1].effect workers[0].taints[2].effect workers[0].taints[2].key"},
		{`controlPlane: {kubelet: {maxPods: 253, systemReserved: {cpu: 1}, evictionHard: {nodefs.available: "5%"}, allowedUnsafeSysctls: ["net.*", kernel.sem, "kernel.shm*"]}}`, ""},
		{`controlPlane: {kubelet: {maxPods: 254, kubeReserved: {gpu: 1}, evictionHard: {nodefs.available: "500%"}, allowedUnsafeSysctls: [vm.swappiness], extraArgs: {config: x}}}`,
			"controlPlane.kubelet.kubeReserved controlPlane.kubelet.evictionHard[nodefs.available] controlPlane.kubelet.extraArgs[config] controlPlane.kubelet.maxPods controlPlane.kubelet.allowedUnsafeSysctls[0]"},
		{`gateways: {count: 2, nodeLabels: {a: b}}`, "gateways"},
		{`wipe: {policy: shred, paths: [/data, /]}`, "wipe.policy wipe.paths[1]"},
	} {
		expectFaults(t, c[0], decoded[api.Cluster](t, smallestCluster, "spec: {"+c[0]+"}").Validate(), c[1])
	}
}

func TestASiteConfigNamesItsSecretsInFull(t *testing.T) {
	const config = `{metadata: {name: mine}, spec: {registries: {a: {caRef: {namespace: site, name: s}, authRef: {name: s}}}}}`
	expectFaults(t, config, decoded[api.SiteConfig](t, config).Validate(), "metadata.name registries[a].authRef.namespace")
}

func TestAPasswordInAURLIsRefusedAndNotRepeated(t *testing.T) {
	const spec = `spec: {proxy: {https: "http://ada:hunter2@p"}, registries: {a: {mirrors: ["https://ada:hunter2@m", "https://ada:hunter2@m"]}}}`
	if errs := decoded[api.Cluster](t, smallestCluster, spec).Validate(); len(errs) != 4 || strings.Contains(errs.ToAggregate().Error(), "hunter2") {
		t.Errorf("got %v", errs)
	}
}

func TestWipePaths(t *testing.T) {
	for _, path := range []string{"/data", "/var/lib/rook/", "/opt/cni", "/mnt/disk 1", "/srv", "/etcetera", "/var/lib/muster-shop"} {
		if err := api.CheckWipePath(path); err != nil {
			t.Errorf("%q: %v", path, err)
		}
	}
	for _, path := range []string{
		"", "/", "//", "/.", "data", "~", "/data/..", "/data/../etc", "/*", "/etc", "/etc/ssh", "//usr/", "/var", "/var/./lib", "/var/lib/muster/agent", "/var/run/x", "/dev/sda", "/data\n/",
	} {
		if api.CheckWipePath(path) == nil {
			t.Errorf("%q is accepted", path)
		}
	}
}
