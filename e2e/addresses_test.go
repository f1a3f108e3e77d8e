package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

func podPool(name, ranges string) string {
	return fmt.Sprintf("{apiVersion: muster.dev/v1, kind: Pool, metadata: {name: %s}, spec: {use: pods, ranges: [%s]}}", name, ranges)
}

func addressedCluster(name string, workers int, network string) string {
	return fmt.Sprintf("{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: %s}, "+
		"spec: {controlPlane: {count: 1}, workers: [{name: general, count: %d}], network: {%s}}}", name, workers, network)
}

// awaitRollout waits until a cluster's RolledOut condition, for its newest spec, has a reason and says some words.
func (l *lab) awaitRollout(name, reason string, words ...string) (cluster *api.Cluster) {
	l.t.Helper()
	eventually(l.t, fmt.Sprintf("cluster %s is %s %q", name, reason, words), func() (err error) {
		if cluster, err = l.client.Clusters("default").Get(l.t.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		c := meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterRolledOut)
		if c == nil || c.ObservedGeneration != cluster.Generation || c.Reason != reason ||
			slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(c.Message, word) }) {
			return fmt.Errorf("the condition is %+v", c)
		}
		return nil
	})
	return cluster
}

// awaitPool waits until `get pools` shows these counts of used and free cuts, and Exhausted agrees.
func (l *lab) awaitPool(used, free string) {
	l.t.Helper()
	eventually(l.t, fmt.Sprintf("the Pool has %s used and %s free", used, free), func() error {
		shown := l.tryMuster("get", "pool", "pods", "--no-headers")
		if row := strings.Fields(shown.stdout); len(row) < 5 || row[3] != used || row[4] != free {
			return fmt.Errorf("%s", shown)
		}
		pool, err := l.client.Pools().Get(l.t.Context(), "pods", metav1.GetOptions{})
		if err == nil && meta.IsStatusConditionTrue(pool.Status.Conditions, api.PoolExhausted) != (free == "0") {
			err = fmt.Errorf("the conditions are %v", pool.Status.Conditions)
		}
		return err
	})
}

func (l *lab) workersOf(cluster string) []string {
	l.t.Helper()
	selector := fmt.Sprintf("%s=%s,%s=general", api.LabelCluster, cluster, api.LabelGroup)
	return strings.Fields(l.muster("get", "hosts", "-l", selector, "-o", "jsonpath={.items[*].metadata.name}"))
}

func TestAnExhaustedPoolClearsByItself(t *testing.T) {
	lab := simulatedLab(t, 4)
	lab.apply(podPool("pods", "10.128.0.0/16"))
	lab.apply(addressedCluster("first", 0, ""), "--wait")
	lab.awaitPool("1", "0")

	lab.refused(lab.tryMuster("delete", "pool", "pods"), 1, "10.128.0.0/16 of cluster default/first")
	lab.refused(lab.feed(podPool("pods", "10.129.0.0/16")).tryMuster("apply", "-f", "-"), 1, "default/first")
	lab.refused(lab.feed(podPool("wider", "10.128.0.0/12")).tryMuster("apply", "-f", "-"), 1, `Pool "pods"`, "default/first")

	lab.apply(addressedCluster("second", 1, ""))
	lab.awaitRollout("second", api.ReasonUnschedulable, `no IPv4 pod range is free in Pool "pods"`)
	if result, err := lab.client.Check(t.Context()); err != nil || result.Hosts != 1 {
		t.Errorf("the waiting cluster holds something: %+v, %v", result, err)
	}
	lab.apply(podPool("pods", "10.128.0.0/15"))
	lab.awaitRollout("second", api.ReasonReady)

	lab.apply(addressedCluster("third", 0, ""))
	lab.awaitRollout("third", api.ReasonUnschedulable, `Pool "pods"`)
	lab.muster("delete", "cluster", "first")
	if got := lab.awaitRollout("third", api.ReasonReady).Status.PodCIDRs; !slices.Equal(got, []string{"10.128.0.0/16"}) {
		t.Errorf("the third cluster has %v, not the range that the first gave back", got)
	}
	lab.muster("delete", "cluster", "second")
	lab.awaitPool("1", "1")
	lab.muster("check")
}

func TestARangeIsNotReissuedWhileASilentHostMayHoldIt(t *testing.T) {
	lab := simulatedLab(t, 4, "--heartbeat", "500ms")
	lab.apply(podPool("pods", "10.128.0.0/16"))
	lab.apply(addressedCluster("first", 1, ""), "--wait")
	succeed := func(old, next string) (silent string) {
		silent = lab.workersOf(old)[0]
		lab.muster("lab", "cut", silent)
		lab.muster("delete", "cluster", old)
		lab.apply(addressedCluster(next, 1, ""))
		lab.awaitRollout(next, api.ReasonUnschedulable, "10.128.0.0/16 of cluster default/"+old, "host "+silent+" is wiped")
		return silent
	}
	lab.muster("lab", "heal", succeed("first", "second"))
	lab.awaitRollout("second", api.ReasonReady)

	if err := lab.client.ForgetHost(t.Context(), succeed("second", "third")); err != nil {
		t.Fatal(err)
	}
	lab.awaitRollout("third", api.ReasonReady)
	lab.muster("check")
}

func TestABlockIsNotReissuedWhileItsLeavingNodeStillRuns(t *testing.T) {
	const twoBlocks = "podCIDRs: [10.128.0.0/23]"
	lab := simulatedLab(t, 3, "--heartbeat", "500ms")
	lab.apply(addressedCluster("shop", 1, twoBlocks), "--wait")
	leaving := lab.workersOf("shop")[0]
	block := lab.host(leaving).Status.Claim.PodCIDRs

	lab.muster("lab", "cut", leaving)
	lab.apply(addressedCluster("shop", 0, twoBlocks))
	lab.awaitRollout("shop", api.ReasonReady)
	lab.apply(addressedCluster("shop", 1, twoBlocks))
	lab.awaitRollout("shop", api.ReasonUnschedulable, "host "+leaving+" keeps its block")

	lab.muster("lab", "heal", leaving)
	lab.awaitRollout("shop", api.ReasonReady)
	if got := lab.host(lab.workersOf("shop")[0]).Status.Claim.PodCIDRs; !slices.Equal(got, block) {
		t.Errorf("the new worker has %v, not the freed %v", got, block)
	}
}

func TestBlocksOnARealTenantsNodesAreOccupiedAndConflictsReported(t *testing.T) {
	stranger := func(name, block string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {podCIDR: %s}}", name, block)
	}
	lab := realLab(t, 2)
	lab.apply(podPool("pods", "10.128.0.0/15"))
	lab.apply(addressedCluster("shop", 0, ""), "--wait")
	tenant := lab.tenant("shop")
	tenant.feed(stranger("ahead", "10.128.1.0/24")+"\n---\n"+stranger("twin", "10.128.0.0/24")).kubectl("create", "-f", "-")
	lab.awaitRollout("shop", api.ReasonHostFailing, `Node "twin" carries 10.128.0.0/24`)
	if check := lab.tryMuster("check"); check.status != 1 || !strings.Contains(check.stdout, `10.128.0.0/24 of Node "twin"`) {
		t.Errorf("want exit status 1 and the conflict from %s", check)
	}

	tenant.kubectl("delete", "node", "twin")
	lab.apply(addressedCluster("shop", 1, ""))
	lab.awaitRollout("shop", api.ReasonReady)
	if got := tenant.kubectl("get", "node", lab.workersOf("shop")[0], "-o", "jsonpath={.spec.podCIDR}"); got != "10.128.2.0/24" {
		t.Errorf("the worker has %s, want the block after the stranger's", got)
	}
	lab.muster("check")
}
