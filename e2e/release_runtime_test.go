package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/release"
)

// withoutRuntime returns a directory with the lab's Kubernetes and etcd alone. Its hosts run the machine's own containerd.
func withoutRuntime(t testing.TB) string {
	dir := t.TempDir()
	for _, name := range api.RequiredPrograms() {
		if err := os.Symlink(filepath.Join(releaseDir, name), filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// withOtherContainerd returns the lab's Release with a byte more in its containerd, as a patch release would be.
func withOtherContainerd(s shell) string {
	dir := withoutRuntime(s.t)
	s.must(s.try("sh", "-ec", `cp -r "$0/runtime" "$1"; echo >>"$1/runtime/containerd"`, releaseDir, dir))
	return dir
}

// everywhere is a pod that no drain removes. It says in a file on its host when it is asked to end.
const everywhere = `---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: everywhere}, spec: {selector: {matchLabels: {app: everywhere}}, template: {
  metadata: {labels: {app: everywhere}}, spec: {tolerations: [{operator: Exists}], volumes: [{name: tmp, hostPath: {path: /tmp}}],
  containers: [{name: main, image: "localhost/busybox:lab", volumeMounts: [{name: tmp, mountPath: /host}],
    command: [sh, -c, "trap 'echo ended >>/host/everywhere; exit' TERM; sleep 100000 & wait"]}]}}}}`

// shims prints the process and the file of each shim of Muster's containerd.
const shims = `for p in $(grep -las -e '-address./run/muster/containerd[.]sock' /proc/[0-9]*/cmdline | cut -d/ -f3); do echo $p $(readlink /proc/$p/exe); done`

func TestAClusterMovesBetweenRuntimes(whole *testing.T) {
	onlyInSoak(whole)
	t := newStory(whole)
	l := realLab(t, 2, "--release", withoutRuntime(t))
	pristine := l.on("h2", hostState)
	c := newLongLived(l, "version: "+release.DefaultVersion+", controlPlane: {count: 1}, workers: [{name: general, count: 1}]")
	hosts, own := []string{"h1", "h2"}, "v"+regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(l.on("h1", "containerd --version"))
	if api.ContainerdStepsInPlace(own, release.Pinned.Containerd) {
		whole.Skipf("this machine's containerd %s hands its pods over in place", own)
	}
	c.k.feed(everywhere).kubectl("apply", "-f", "-")
	// The control plane is drained, since its pods have a worker to go to. The only worker is not.
	c.k.kubectl("run", "evicted", "--image", "localhost/busybox:lab", "--overrides", `{"spec": {"nodeName": "`+c.hostsOf("shop", api.ControlPlaneGroup)[0]+`"}}`,
		"--", "sh", "-c", "trap exit TERM; sleep 100000 & wait")
	// runs waits until every node has a containerd, and each pod one shim, whose file is in a directory.
	runs := func(containerd, shimDir string, pods int) {
		t.Helper()
		eventually(t, "every node runs containerd "+containerd, func() error {
			versions := c.k.tryKubectl("get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.containerRuntimeVersion}")
			if strings.Count(versions.stdout, containerd[1:]) != len(hosts) {
				return fmt.Errorf("%s", versions)
			}
			return nil
		})
		eventually(t, "the pods run, under shims from "+shimDir, func() error {
			var all string
			for _, host := range hosts {
				all += c.on(host, shims) + "\n" + c.on(host, "grep -las '^sleep.100000' /proc/[0-9]*/cmdline || true") + "\n"
			}
			if strings.Count(all, " /") != pods || strings.Count(all, " "+shimDir) != pods || strings.Count(all, "cmdline") != pods {
				return fmt.Errorf("the hosts have\n%s", all)
			}
			return nil
		})
	}
	runs(own, "/usr/", 3)

	t.step("leaving the hosts' own containerd drains, and ends the pods that a drain leaves", func() {
		c.says(c.muster("release", "add", "--from", releaseDir), "-r2 created")
		c.muster("upgrade", "shop")
		c.rollOut()
		runs(release.Pinned.Containerd, "/var/lib/muster/agent/files/", 2)
		for _, host := range hosts {
			c.ok(same(c.on(host, "cat /tmp/everywhere"), "ended"))
		}
		c.refused(c.k.tryKubectl("get", "pod", "evicted"), 1, "not found")
	})

	t.step("a patched containerd takes the pods over", func() {
		before, containerd := c.on("h2", shims)+c.on("h1", shims), c.on("h1", "pidof containerd")
		c.says(c.muster("release", "add", "--from", withOtherContainerd(c.shell)), "-r3 created")
		c.muster("upgrade", "shop", release.DefaultVersion)
		c.rollOut()
		c.ok(same(c.on("h2", shims)+c.on("h1", shims), before))
		if c.on("h1", "pidof containerd") == containerd {
			t.Error("containerd was not restarted")
		}
	})

	t.step("a wipe leaves no shim", func() {
		c.muster("delete", "cluster", "shop")
		for _, host := range hosts {
			c.ok(same(c.on(host, shims), ""))
			c.isPristine(host, pristine)
		}
	})
}

// An only node is never drained. The way back empties containerd, so its images must come again.
func TestAnOnlyNodeGoesBackToItsOwnContainerd(t *testing.T) {
	onlyInSoak(t)
	c := newLongLived(realLab(t, 1), "controlPlane: {count: 1}")
	c.k.feed(everywhere).kubectl("apply", "-f", "-")
	says(t, "/agent/files/", func() result { return c.tryOn("h1", "pidof sleep && "+shims) })
	c.says(c.muster("release", "add", "--from", withoutRuntime(t)), "-r2 created")
	c.muster("upgrade", "shop")
	c.rollOut()
	says(t, " /usr/", func() result { return c.tryOn("h1", "pidof sleep && "+shims) })
	if left := c.on("h1", shims); strings.Contains(left, "/agent/files/") {
		t.Errorf("the host has the shims\n%s", left)
	}

	t.Log("images that were removed come back there too")
	const ctr = nodeDir + "/bin/ctr --address /run/muster/containerd.sock --namespace k8s.io images "
	c.on("h1", ctr+"remove localhost/busybox:lab")
	says(t, "localhost/busybox:lab", func() result { return c.tryOn("h1", ctr+"list --quiet") })
}
