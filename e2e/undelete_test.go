package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func TestADeletionIsUndone(whole *testing.T) {
	t := newStory(whole)
	l := &appLab{lab: realLab(t, 4, "--racks", "1")}
	file := "{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: demo}, spec: {controlPlane: {count: 3}, workers: [{name: general, count: 1}]}}\n---\n" +
		tellerYAML("hello", "hunter2")
	l.apply(file, "--wait", "--timeout", "5m")
	l.k = l.tenant("demo")
	l.answers("8080", "hello hunter2")
	l.muster("wait", "cluster/demo", "--for", "condition="+api.ClusterBackedUp, "--timeout", "2m")
	l.k.feed(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: writer}, spec: {terminationGracePeriodSeconds: 1, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
  containers: [{name: main, image: "localhost/busybox:lab", command: [sleep, "1000"], volumeMounts: [{name: data, mountPath: /data}]}]}}`).kubectl("apply", "-f", "-")
	l.k.kubectl("wait", "pvc/data", "--for", "jsonpath={.status.phase}=Bound", "--timeout", "2m")
	addresses := func() string {
		return l.muster("get", "cluster", "demo", "-o", "jsonpath={.status['endpoint','podCIDRs','serviceCIDRs']}")
	}
	before := addresses()
	// These do not compress, so the snapshot is larger than any request but its own may be.
	noise := make([]byte, 700<<10)
	for i := range 8 {
		_, _ = rand.Read(noise)
		l.k.feed(string(noise)).kubectl("create", "secret", "generic", fmt.Sprint("noise-", i), "--from-file", "noise=/dev/stdin")
	}
	l.k.kubectl("create", "secret", "generic", "last-minute", "--from-literal", "a=b")

	t.step("the whole file is deleted, and the command says how to undo that", func() {
		if dry := l.tryMuster("delete", "cluster", "demo", "--erase-volumes", "--dry-run=server"); dry.err() != nil || strings.Contains(dry.stderr, "muster restore") {
			t.Errorf("a dry run gives %v", dry)
		}
		deletion := l.feed(file).tryMuster("delete", "-f", "-", "--erase-volumes")
		t.Log(deletion)
		l.must(deletion)
		l.says(deletion.stderr, "the last snapshot of cluster demo is", "`muster restore --cluster demo -n default`")
		eventually(t, "all of it is gone", func() error { return same(l.muster("get", "clusters,apps", "-o", "name"), "") })
	})

	t.step("one command brings it back", func() {
		restoration := l.tryMuster("restore", "--cluster", "demo", "--wait")
		t.Log(restoration)
		l.must(restoration)
		l.says(restoration.stderr, "db, registry", "teller")
		if err := same(addresses(), before); err != nil {
			t.Error(err)
		}
		old := l.k
		l.k = l.tenant("demo")
		if err := same(l.k.kubectl("get", "secret", "last-minute", "-o", "jsonpath={.data.a}"), "Yg=="); err != nil {
			t.Error(err)
		}
		l.answers("8080", "hello hunter2")
		l.awaitApp("teller", api.ReasonReady)
		l.refused(old.tryKubectl("get", "nodes"), 1, "certificate")
		says(t, "VolumeLost", func() result { return l.k.tryKubectl("get", "events", "--field-selector", "involvedObject.name=data") })
	})

	t.step("the command may be repeated, and the file applied again", func() {
		l.says(l.tryMuster("restore", "--cluster", "demo").stderr, "nothing changes")
		l.apply(file, "--wait")
		l.muster("check")
	})

	t.step("a claim whose data is gone holds up no deletion, and a cluster may decline its last snapshot", func() {
		l.apply(strings.Replace(file, "spec: {", "spec: {backup: {skipLast: true}, ", 1))
		deletion := l.tryMuster("delete", "cluster", "demo")
		t.Log(deletion)
		l.must(deletion)
		l.says(deletion.stderr, "has no last snapshot (spec.backup.skipLast declines it)", "The newest that remains is demo-")
	})
}
