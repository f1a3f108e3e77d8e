package e2e

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/muster/muster/api"
)

// database has two replicas on two nodes, under a budget of one. Each notes its starts on its volume.
const database = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 1
      affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}
      containers:
        - {name: db, image: "localhost/busybox:lab", command: [sh, -c, 'echo started >>/data/rows; exec sleep 86400'], volumeMounts: [{name: data, mountPath: /data}]}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: db}}}
`

// foreignVolume is on a disk that Muster did not provision.
const foreignVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, storageClassName: manual, local: {path: /srv}, persistentVolumeReclaimPolicy: Retain,
   nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [h3]}]}]}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: archive}
spec: {accessModes: [ReadWriteOnce], storageClassName: manual, resources: {requests: {storage: 1Gi}}}
`

func TestNoRoutineWorkErasesAVolume(whole *testing.T) {
	t := newStory(whole)
	const spec = `controlPlane: {count: 1}, workers: [%s], extraArgs: {controllerManager: {node-monitor-grace-period: 25s}}`
	const general = "{name: general, count: 2, repair: {mode: replace, after: 1s}}"
	manifest := func(workers string) string {
		return "{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {" + fmt.Sprintf(spec, workers) + "}}"
	}
	c := newLongLived(realLab(t, 4, "--racks", "1"), fmt.Sprintf(spec, general))
	c.k.feed(database).kubectl("apply", "-f", "-")
	c.k.kubectl("rollout", "status", "statefulset/db", "--timeout", "3m")
	undisturbed := func() {
		t.Helper()
		for _, host := range []string{"h2", "h3"} {
			if rows := c.on(host, "cat /var/lib/muster/volumes/pvc-*/rows"); rows != "started" {
				t.Fatalf("the volume on %s has %q", host, rows)
			}
		}
		c.k.kubectl("rollout", "status", "statefulset/db", "--timeout", "3m")
	}
	undisturbed()
	var tenant shell

	t.step("plan and a dry run tell a tenant what renaming the group would do", func() {
		c.apply("{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: default}}")
		config := c.save(c.muster("token", "create", "--role", "tenant", "-n", "default", "-o", "kubeconfig"))
		tenant = c.with("MUSTER_CONFIG=" + config).feed(manifest("{name: db, count: 1}"))
		c.says(tenant.muster("plan", "-f", "-"), "It would release h2,h3", "holds the data of default/data-db-0")
		c.says(tenant.tryMuster("apply", "-f", "-", "--dry-run=server").stderr, "Warning", "default/data-db-0", "default/data-db-1")
	})

	t.step("renaming it drains nothing and erases nothing", func() {
		c.refused(tenant.tryMuster("apply", "-f", "-", "--wait"), 1, api.ReasonHoldsData, "default/data-db-0", "muster host erase-volumes h2 h3")
		c.hasNodes("h1", "h2", "h3", "h4")
		says(t, "muster.dev/leaving", func() result { return c.k.tryKubectl("get", "node", "h2", "-o", "jsonpath={.spec.taints}") })
		undisturbed()
		c.apply(manifest(general), "--wait", "--timeout", "4m")
		c.hasNodes("h1", "h2", "h3")
		c.awaitPhase("h4", api.HostAvailable)
		c.refused(c.tryMuster("delete", "cluster", "shop"), 1, api.ReasonHoldsData, "default/data-db-1", "--erase-volumes")
	})

	t.step("a host that is cut off is covered, and serves its data again", func() {
		c.muster("lab", "cut", "h2")
		says(t, api.ReasonCovered, func() result { return c.condition(api.ClusterRepaired) })
		c.muster("wait", "cluster/shop", "--for", "jsonpath={.status.groups[1].ready}=2", "--timeout", "4m")
		c.hasNodes("h1", "h2", "h3", "h4")
		c.muster("lab", "heal", "h2")
		c.hasNodes("h1", "h2", "h3")
		undisturbed()
	})

	t.step("another provisioner's volume holds a host too, even once it is only retained", func() {
		c.k.feed(foreignVolume).kubectl("apply", "-f", "-")
		c.k.kubectl("wait", "pvc/archive", "--for", "jsonpath={.status.phase}=Bound", "--timeout", "2m")
		c.k.kubectl("delete", "statefulset,pdb", "db")
		tenant.muster("host", "drain", "h2")
		c.k.kubectl("wait", "node/h2", "--for", "jsonpath={.spec.unschedulable}=true", "--timeout", "2m")
		tenant.muster("host", "uncordon", "h2")
		eventually(t, "the tenant's drain has ended", func() error {
			if c.k.kubectl("get", "node", "h2", "-o", "jsonpath={.spec.unschedulable}") != "" {
				return errors.New("the Node is cordoned")
			}
			return nil
		})
		onH3 := c.k.kubectl("get", "pv", "-l", "kubernetes.io/hostname=h3", "-o", "jsonpath={.items[0].spec.claimRef.name}")
		c.k.kubectl("delete", "pvc", "archive", onH3)
		c.muster("scale", "cluster", "shop", "--remove", "h3")
		says(t, "host h3 holds the data of PersistentVolume disk. ", func() result { return c.condition(api.ClusterRolledOut) })
		c.k.kubectl("delete", "pv", "disk")
		c.awaitPhase("h3", api.HostAvailable)
	})

	t.step("an order erases", func() {
		c.refused(c.tryMuster("scale", "cluster", "shop", "--replicas", "0", "--wait"), 1, "cannot give up", "muster host erase-volumes h2")
		c.says(c.tryMuster("delete", "cluster", "shop", "--erase-volumes", "--dry-run=server").stderr, "their data is erased: host h2")
		c.runbook("Let go of a host that holds data", 0)
		c.awaitPhase("h2", api.HostAvailable)
		if left := c.on("h2", "ls -d /var/lib/muster/volumes 2>/dev/null || true"); left != "" {
			t.Errorf("%s is left", left)
		}
	})

	t.step("a host erases no volume that no manager has heard of", func() {
		c.kubectl("patch", "cluster", "shop", "--type", "merge", "-p", `{"spec": {"backup": {"skipLast": true}}}`)
		c.muster("lab", "kill", "h1")
		unheard := c.disk("h1", "var/lib/muster/volumes/pvc-unheard")
		c.ok(os.MkdirAll(unheard, 0o700))
		c.muster("delete", "cluster", "shop", "--timeout", "4m")
		c.muster("lab", "start", "h1")
		says(t, "muster host erase-volumes h1", func() result { return c.tryMuster("describe", "host", "h1") })
		if _, err := os.Stat(unheard); err != nil {
			t.Fatal(err)
		}
		c.muster("host", "erase-volumes", "h1")
		c.awaitPhase("h1", api.HostAvailable)
	})
}
