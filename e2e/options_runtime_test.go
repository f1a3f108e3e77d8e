package e2e

import (
	"fmt"
	"strings"
)

// nodeCtr is the Release's ctr, at the socket where add-ons look for containerd.
const nodeCtr = nodeDir + "/bin/ctr --address /run/containerd/containerd.sock --namespace k8s.io "

// wholeProc is for pods with a user namespace. The kernel gives them a /proc only if the host has one with nothing mounted over it, which a lab host lacks.
const wholeProc = "mkdir /run/proc; mount -t proc proc /run/proc"

// runOnWorker starts a pod of the lab's busybox. spec and container are further fields, each with a comma after it.
func (c *optionsCluster) runOnWorker(name, spec, container, script string) {
	c.k.feed(fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {%s nodeName: %s, terminationGracePeriodSeconds: 1,
  containers: [{%s name: main, image: "localhost/busybox:lab", command: [sh, -ec, %q]}]}}`, name, spec, c.worker, container, script+"; exec sleep 1000")).kubectl("apply", "-f", "-")
}

func (c *optionsCluster) logs(pod, want string) {
	c.t.Helper()
	says(c.t, want, func() result { return c.k.tryKubectl("logs", pod) })
}

// extendsContainerd does what the GPU operator's toolkit does: it writes a drop-in file that repeats another containerd's settings, and sends SIGHUP.
func (c *optionsCluster) extendsContainerd() {
	c.says(c.k.kubectl("get", "node", c.worker, "-o", "jsonpath={.status.nodeInfo.containerRuntimeVersion}"), "containerd://2.3.")
	c.on(c.worker, `mkdir -p /etc/containerd/conf.d /etc/cdi /usr/local/nvidia/toolkit
		for runtime in /usr/local/nvidia/toolkit/runtime /usr/local/bin/crun; do
			printf '#!/bin/sh\necho "$0" >>/tmp/runtimes\nexec runc "$@"\n' >$runtime; chmod +x $runtime
		done
		echo '{"cdiVersion": "0.6.0", "kind": "example.com/gpu", "devices": [{"name": "0", "containerEdits": {"env": ["GPU=injected"]}}]}' >/etc/cdi/gpu.json
		cat >/etc/containerd/conf.d/99-nvidia.toml <<-END
		version = 3
		root = "/var/lib/containerd"
		[plugins."io.containerd.cri.v1.runtime".cni]
		conf_dir = "/nowhere"
		[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.nvidia]
		runtime_type = "io.containerd.runc.v2"
		options = {BinaryName = "/usr/local/nvidia/toolkit/runtime", Root = "/run/muster/runc"}
		END
		kill -HUP $(pidof containerd)`)
	says(c.t, "nvidia", func() result {
		return c.k.tryKubectl("get", "node", c.worker, "-o", "jsonpath={.status.runtimeHandlers[*].name}")
	})
	c.k.feed("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: nvidia}, handler: nvidia}\n---\n"+
		"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: crun}, handler: crun}").kubectl("apply", "-f", "-")
	c.runOnWorker("handled", "runtimeClassName: crun,", "", "echo up")
	c.on(c.worker, wholeProc)
	c.runOnWorker("mapped", "hostUsers: false,", "", "cat /proc/self/uid_map")
	c.runOnWorker("driver", "volumes: [{name: kubelet, hostPath: {path: /var/lib/kubelet}}],",
		"securityContext: {privileged: true}, volumeMounts: [{name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}],",
		"cd /var/lib/kubelet; test -d plugins_registry; mkdir -p plugins/csi/stage; mount -t tmpfs volume plugins/csi/stage; echo staged | tee plugins/csi/stage/file")
	c.runOnWorker("gpu", "runtimeClassName: nvidia,", "", "echo up")
	c.logs("handled", "up")
	c.logs("gpu", "up")
	c.expect("the runtimes that ran", c.on(c.worker, "sort -u /tmp/runtimes"), "/usr/local/bin/crun\n/usr/local/nvidia/toolkit/runtime")
	c.logs("mapped", " 65536")
	c.logs("driver", "staged")
	c.expect("the driver's mount on the host", c.on(c.worker, "cat /var/lib/kubelet/plugins/csi/stage/file"), "staged")
	says(c.t, "localhost/busybox:lab", func() result { return c.tryOn(c.worker, nodeCtr+"images list --quiet") })
	c.on(c.worker, "test ! -e /var/lib/containerd/io.containerd.metadata.v1.bolt")
}

// regainsImages removes images by hand, since the kubelet spares pinned ones. A restart of the agent saves the minute until it looks again.
func (c *optionsCluster) regainsImages() {
	const images = "localhost/busybox:lab localhost/muster/pause:1"
	c.on(c.plane, nodeCtr+"images remove "+images+"; kill $(pidof muster)")
	for image := range strings.FieldsSeq(images) {
		says(c.t, "pinned=pinned", func() result { return c.tryOn(c.plane, nodeCtr+"images list name=="+image) })
	}
}

// runtimeLeftovers prints what a wipe must not leave of containerd and its add-ons.
const runtimeLeftovers = `ls -d /etc/containerd/conf.d/* /etc/cdi/* /usr/local/nvidia /run/nri /var/lib/kubelet 2>/dev/null || true
	find /run/containerd 2>/dev/null || true
	grep -las -e '-address./run/muster/containerd[.]sock' /proc/[0-9]*/cmdline || true`
