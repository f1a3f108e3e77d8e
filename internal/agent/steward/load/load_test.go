package load

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/protocol"
)

func parse[T any](t *testing.T, format string, args ...any) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), object); err != nil {
		t.Fatal(err)
	}
	return object
}

// newCluster has the nodes h1 and h2 in rack r1, and h3 in r2. Each has four processors, and all may go.
func newCluster(t *testing.T) *Cluster {
	c := &Cluster{Inside: protocol.Inside{Autoscale: map[string]protocol.Autoscale{"general": {Spare: 3, ShrinkAfter: time.Minute}}}}
	for i, rack := range []string{"r1", "r1", "r2"} {
		c.Nodes = append(c.Nodes, parse[corev1.Node](t, `{metadata: {name: h%d, labels: {muster.dev/group: general, rack: %s, kubernetes.io/hostname: h%[1]d}},
			status: {allocatable: {cpu: 4, memory: 8Gi, pods: 110, example.com/gpu: 2}, conditions: [{type: Ready, status: "True"}]}}`, i+1, rack))
	}
	return c
}

// pod is pending without a node. metadata and spec are further fields.
func pod(t *testing.T, name, node, cpu, metadata, spec string) *corev1.Pod {
	if !strings.Contains(metadata, "ownerReferences") {
		metadata = "ownerReferences: [{kind: ReplicaSet, controller: true}], " + metadata
	}
	p := parse[corev1.Pod](t, `{metadata: {namespace: default, name: %s, uid: %[1]s, labels: {app: web}, %[2]s}, spec: {nodeName: %q, containers: [{resources: {requests: {cpu: %s}}}], %s}}`,
		name, metadata, node, cpu, spec)
	if node == "" {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	}
	return p
}

func needlessIn(c *Cluster) string {
	var s Surveyor
	now := time.Now()
	if early := s.Survey(c, now).Needless; len(early) > 0 {
		return fmt.Sprint("too early: ", early)
	}
	return strings.Join(s.Survey(c, now.Add(time.Minute)).Needless, " ")
}

func TestWhatKeepsANode(t *testing.T) {
	const (
		apart    = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}"
		emptyDir = "volumes: [{name: cache, emptyDir: {}}]"
		safe     = "annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict"
	)
	for what, c := range map[string]struct {
		cpu, metadata, spec string
		change              func(*Cluster)
		stays               bool
	}{
		"nothing":                          {},
		"half of it in use":                {cpu: "2", stays: true},
		"no room elsewhere":                {cpu: "1500m", stays: true},
		"an annotation":                    {metadata: safe + `: "false"}`, stays: true},
		"a pod without a controller":       {metadata: "ownerReferences: []", stays: true},
		"a DaemonSet's pod":                {metadata: "ownerReferences: [{kind: DaemonSet, controller: true}]", spec: emptyDir},
		"local data":                       {spec: emptyDir, stays: true},
		"a host's path":                    {spec: "volumes: [{name: v, hostPath: {path: /srv}}]", stays: true},
		"local data that may go":           {spec: emptyDir, metadata: safe + `: "true"}`},
		"a volume that may go":             {spec: emptyDir, metadata: safe + `-local-volumes: "other, cache"}`},
		"a node selector":                  {spec: "nodeSelector: {rack: r2}", stays: true},
		"anti-affinity":                    {spec: apart, stays: true},
		"a spread over racks":              {spec: "topologySpreadConstraints: [{topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]", stays: true},
		"a spread over hosts":              {spec: "topologySpreadConstraints: [{topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule}]", stays: true},
		"a PersistentVolume":               {change: func(c *Cluster) { c.HoldData = map[string]bool{"h3": true} }, stays: true},
		"the node's annotation":            {change: func(c *Cluster) { c.Nodes[2].Annotations = map[string]string{scaleDownDisabled: "true"} }, stays: true},
		"the group's minimum":              {change: func(c *Cluster) { c.Inside.Autoscale["general"] = protocol.Autoscale{} }, stays: true},
		"the group's spread":               {change: func(c *Cluster) { c.Inside.Autoscale["general"] = protocol.Autoscale{Spare: 3, Spread: "rack"} }, stays: true},
		"others that are cordoned or dead": {change: func(c *Cluster) { c.Nodes[0].Spec.Unschedulable, c.Nodes[1].Status.Conditions = true, nil }, stays: true},
		"a budget": {stays: true, change: func(c *Cluster) {
			c.Budgets = append(c.Budgets, parse[policyv1.PodDisruptionBudget](t, "{metadata: {namespace: default}, spec: {selector: {matchLabels: {app: web}}}}"))
		}},
	} {
		cluster := newCluster(t)
		if c.cpu == "" {
			c.cpu = "1"
		}
		cluster.Pods = []*corev1.Pod{pod(t, "a", "h1", "3", "", ""), pod(t, "b", "h2", "3", "", ""), pod(t, "c", "h3", c.cpu, c.metadata, c.spec)}
		if c.change != nil {
			c.change(cluster)
		}
		if got := needlessIn(cluster); got != map[bool]string{false: "h3"}[c.stays] {
			t.Errorf("with %s, %q are needless", what, got)
		}
	}
}

func TestNeedlessNodesDoNotCountOnEachOther(t *testing.T) {
	c := newCluster(t)
	c.Pods = []*corev1.Pod{pod(t, "a", "h1", "1500m", "", ""), pod(t, "b", "h2", "1500m", "", ""), pod(t, "c", "h3", "1500m", "", "")}
	if got := needlessIn(c); got != "h3" {
		t.Errorf("three pods need two nodes, and %q are needless", got)
	}
	if c.Pods = nil; needlessIn(c) != "h3 h2 h1" {
		t.Errorf("without pods, %q are needless", needlessIn(c))
	}
}

func TestUseStartsTheWaitAgain(t *testing.T) {
	c, now := newCluster(t), time.Now()
	var s Surveyor
	s.Survey(c, now)
	c.Pods = []*corev1.Pod{pod(t, "job", "h3", "3", "", "")}
	s.Survey(c, now.Add(30*time.Second))
	c.Pods = nil
	if got := fmt.Sprint(s.Survey(c, now.Add(time.Minute)).Needless); got != "[h1 h2]" && got != "[h2 h1]" {
		t.Errorf("got %s", got)
	}
}

func TestPendingPodsAreToldByKind(t *testing.T) {
	c := newCluster(t)
	const claim = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"
	nominated := pod(t, "preempting", "", "1", "", "")
	nominated.Status.NominatedNodeName = "h1"
	c.Pods = []*corev1.Pod{
		pod(t, "runs", "h1", "3", "", ""), pod(t, "small", "h2", "2", "", ""), pod(t, "a", "", "3", "", ""), pod(t, "b", "", "3", "", ""),
		pod(t, "tied", "", "1", "", claim+", nodeSelector: {rack: r1}"), nominated, pod(t, "filler", "", "1", "", "priority: -100"),
	}
	c.Volumes = append(c.Volumes, parse[corev1.PersistentVolume](t, `{status: {phase: Bound}, spec: {claimRef: {namespace: default, name: data},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [h9]}]}]}}}}`))
	for _, spec := range []string{"", "nodeSelector: {gpu: 'yes'}"} {
		c.DaemonSets = append(c.DaemonSets, parse[appsv1.DaemonSet](t, "{spec: {template: {spec: {containers: [{resources: {requests: {cpu: 200m}}}], %s}}}}", spec))
	}
	var s Surveyor
	load := s.Survey(c, time.Now())
	var got []string
	for _, d := range load.Pending {
		got = append(got, fmt.Sprint(d.Count, " ", d.Requests, " ", len(d.Selectors), " ", d.On, " ", d.Unused))
	}
	if want := "[2 map[cpu:3000 pods:1] 0 [h1] [h3] 1 map[cpu:1000 pods:1] 2 [] [h3 h2 h1]]"; fmt.Sprint(got) != want || load.Settling {
		t.Errorf("got %v, want %s; settling: %t", got, want, load.Settling)
	}
	if got := fmt.Sprint(load.Groups["general"]); got != "{map[cpu:200 pods:1] map[] map[]}" {
		t.Errorf("the next node would be %s", got)
	}
	c.Nodes = append(c.Nodes, c.Nodes[0].DeepCopy())
	c.Nodes[3].Name = "h4"
	if now := time.Now(); !s.Survey(c, now).Settling || s.Survey(c, now.Add(settling)).Settling {
		t.Error("a new node is not given time to fill, or is given it for good")
	}
}

func TestAPodThatHasEndedKeepsNoNode(t *testing.T) {
	done := pod(t, "job", "h1", "1", `annotations: {`+safeToEvict+`: "false"}`, "")
	if done.Status.Phase = corev1.PodSucceeded; Unevictable(done) != "" {
		t.Error(Unevictable(done))
	}
}

func TestAPodThatGetsItsNodeLateIsTold(t *testing.T) {
	c, now := newCluster(t), time.Now()
	var s Surveyor
	c.Pods = []*corev1.Pod{pod(t, "late", "", "3", "", ""), pod(t, "deleted", "", "4", "", ""), pod(t, "small", "h1", "1500m", "", "")}
	pending := s.Survey(c, now).Pending
	if got := fmt.Sprint(pending[1].Pod, pending[1].Crowded); got != "default/late[h1]" {
		t.Errorf("got %s", got)
	}
	c.Pods = []*corev1.Pod{pod(t, "late", "h2", "3", "", ""), pod(t, "sibling", "h3", "4", "", "")}
	s.Survey(c, now)
	c.Pods = nil
	if placed := s.Survey(c, now.Add(toldFor)).Placed; len(placed) != 1 || placed[0] != pending[1].Key || len(s.Survey(c, now.Add(2*toldFor)).Placed) > 0 {
		t.Errorf("of %v, %v are told", pending, placed)
	}
}
