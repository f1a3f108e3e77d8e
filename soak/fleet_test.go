//go:build linux

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos/simulated"
)

// The fleet is the clusters of one template, which scale by their pods. The checker knows these names and sizes too.
const (
	fleetTenant, fleetTemplate = "fleet", "standard"
	// fleetHosts is what all of them may need.
	fleetHosts = 8
)

var fleetClusters = []string{"canary", "a", "b", "c"}

func (v visit) applyTemplate(minor, verbosity int) error {
	_, err := v.ClusterTemplates().Patch(v.ctx, fleetTemplate, types.ApplyPatchType, fmt.Appendf(nil, `{apiVersion: muster.dev/v1, kind: ClusterTemplate, metadata: {name: %s}, spec: {
		cluster: {version: %s, controlPlane: {count: 1}, workers: [{name: general, autoscale: {max: 1}}], extraArgs: {kubelet: {v: "%d"}},
			network: {endpoint: {mode: hosts}}, manifests: [{secret: add-ons}], backup: {skipScheduled: true}},
		rollout: {waves: [{name: canary, selector: {matchLabels: {stage: canary}}, soak: 1s}, {name: rest, atOnce: 2}]}}}`, fleetTemplate, release(minor), verbosity),
		metav1.PatchOptions{FieldManager: "soak", Force: new(true)})
	return err
}

func (v visit) applyAddOn(text string) error {
	_, err := v.Secrets("default").Patch(v.ctx, "add-ons", types.ApplyPatchType, fmt.Appendf(nil, "{apiVersion: v1, kind: Secret, metadata: {name: add-ons}, stringData: {a: %q}}", text),
		metav1.PatchOptions{FieldManager: "soak", Force: new(true)})
	return err
}

func (v visit) steer(verb string) error {
	_, err := v.SteerRollout(v.ctx, fleetTemplate, api.RolloutOrder{Verb: verb})
	return err
}

func (s *site) addFleet() {
	s.hasFleet = true
	// Its clusters take as many ranges as these hold, so the other tenants stay as short of them.
	for use, block := range map[api.PoolUse]string{api.UsePods: "10.132.0.0/14", api.UseServices: "10.96.64.0/18"} {
		create(s, s.managers[0].Pools(), &api.Pool{ObjectMeta: metav1.ObjectMeta{Name: "more-" + string(use)}, Spec: api.PoolSpec{Use: use, Ranges: []string{block}}})
	}
	create(s, s.managers[0].Secrets("default"), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "add-ons"}, Data: map[string][]byte{"a": []byte("well")}})
	s.insist("the fleet is applied", func(ctx context.Context) error {
		v := visit{s.managers[0], ctx, fleetTenant}
		err := v.applyTemplate(firstMinor, 0)
		for _, name := range fleetClusters {
			if err == nil {
				_, err = v.Clusters(fleetTenant).Patch(ctx, name, types.ApplyPatchType,
					fmt.Appendf(nil, "{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: %s, labels: {stage: %[1]s}}, spec: {template: %s}}", name, fleetTemplate), metav1.PatchOptions{FieldManager: "soak"})
			}
		}
		return err
	})
	s.await("the fleet runs", s.judge.Unsettled)
}

// fleetLane changes the template and steers its rollout.
func fleetLane() lane {
	minor := firstMinor
	return func(random *rand.Rand) step {
		kind, verbosity := pick(random, "template changed", "template upgraded", "add-on broken", "add-on mended", "add-on mended", api.RolloutPause, api.RolloutResume, api.RolloutResume, api.RolloutUndo), random.IntN(9)
		if kind == "template upgraded" {
			minor = min(minor+1+random.IntN(2), lastMinor)
		}
		wanted := minor
		return request(between(random, time.Second, 5*time.Second), "fleet: "+kind, fmt.Sprint(wanted, verbosity), fleetTenant, random.IntN(3), func(v visit) error {
			switch kind {
			case "template changed", "template upgraded":
				return v.applyTemplate(wanted, verbosity)
			case "add-on broken":
				return v.applyAddOn(simulated.FailingAddOn)
			case "add-on mended":
				return v.applyAddOn(fmt.Sprint("well ", verbosity))
			}
			return v.steer(kind)
		})
	}
}

// podLane needs no manager.
func podLane(random *rand.Rand) step {
	cluster, pods := fleetTenant+"/"+pick(random, fleetClusters...), random.IntN(2)
	return step{between(random, 0, 2*time.Second), "pods changed", fmt.Sprint(cluster, " ", pods), func(_ context.Context, s *site, began func()) {
		if s.setPods(cluster, pods) {
			began()
		}
	}}
}

func (s *site) setPods(cluster string, pods int) bool {
	return slices.ContainsFunc(s.machines, func(m *machine) bool { return m.Running() == cluster && m.SetPods(pods, 0) })
}

// mendFleet does what a halted or paused rollout asks of an administrator. What fails here is tried again.
func (s *site) mendFleet() {
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Second)
	defer cancel()
	v := visit{s.managers[0], ctx, fleetTenant}
	template, err := v.ClusterTemplates().Get(ctx, fleetTemplate, metav1.GetOptions{})
	rolledOut := meta.FindStatusCondition(template.Status.Conditions, api.ClusterRolledOut)
	if err != nil || rolledOut == nil || rolledOut.Reason == api.ReasonProgressing || rolledOut.Reason == api.ReasonSoaking || template.Status.ObservedGeneration != template.Generation {
		return
	}
	clusters, _ := v.Clusters(fleetTenant).List(ctx, metav1.ListOptions{})
	if slices.ContainsFunc(clusters.Items, func(c api.Cluster) bool {
		return meta.IsStatusConditionFalse(c.Status.Conditions, api.ClusterAddOnsReady)
	}) && rolledOut.Reason != api.ReasonPaused {
		_ = v.applyAddOn(fmt.Sprint("mended after ", template.Status.Revision))
	}
	if rolledOut.Reason != api.ReasonReady {
		_ = v.steer(api.RolloutResume)
	}
}
