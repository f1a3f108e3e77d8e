package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/importer"
	"github.com/muster/muster/internal/placement"
)

// planOffline places each cluster on the hosts of some files that the earlier ones leave.
func planOffline(env *environment, paths []string, options importer.Options, clusters []*api.Cluster) ([]api.Plan, error) {
	inventory, err := readInventory(env, paths, options)
	if err != nil {
		return nil, err
	}
	if len(inventory.Hosts) == 0 {
		return nil, errors.New("--hosts names no host; the Cluster's file goes with -f")
	}
	var most api.Minimum
	for _, cluster := range clusters {
		if cluster.Spec.Template != "" {
			return nil, fmt.Errorf("cluster %q uses template %s, which only a manager has; plan it without --hosts", cluster.Name, cluster.Spec.Template)
		}
		for i, group := range cluster.Spec.Workers {
			if scale := group.Autoscale; scale != nil {
				cluster.Spec.Workers[i].Count = max(min(group.Count, scale.Max), scale.Min)
			}
		}
		for _, group := range cluster.InEffect().Groups() {
			if group.Minimum.CPU.Cmp(most.CPU) > 0 {
				most.CPU = group.Minimum.CPU
			}
			if group.Minimum.Memory.Cmp(most.Memory) > 0 {
				most.Memory = group.Minimum.Memory
			}
		}
	}
	assumed := 0
	for _, host := range inventory.Hosts {
		status := &host.Status
		status.Claim, host.Labels = nil, labels.Merge(host.Labels, status.Facts.Labels())
		status.Phase, status.Address = api.HostAvailable, cmp.Or(host.Spec.Address, "found by the agent")
		status.Conditions = []metav1.Condition{{Type: api.HostConnected, Status: metav1.ConditionTrue}}
		lacksCPU, lacksMemory := status.Facts.CPU.IsZero() && !most.CPU.IsZero(), status.Facts.Memory.IsZero() && !most.Memory.IsZero()
		if lacksCPU {
			status.Facts.CPU = most.CPU
		}
		if lacksMemory {
			status.Facts.Memory = most.Memory
		}
		if lacksCPU || lacksMemory {
			assumed++
		}
	}
	if assumed > 0 {
		fmt.Fprintf(env.ErrOut, "warning: the files give no size for %d of the hosts, which are taken to meet every minimum\n", assumed)
	}
	hosts := slices.SortedFunc(slices.Values(inventory.Hosts), func(a, b *api.Host) int { return cmp.Compare(a.Name, b.Name) })
	var plans []api.Plan
	for _, cluster := range clusters {
		key, groups := cmp.Or(cluster.Namespace, *env.kube.Namespace, metav1.NamespaceDefault)+"/"+cluster.Name, cluster.InEffect().Groups()
		result := placement.Place(placement.Request{Cluster: key, Groups: groups, Hosts: hosts, TrustWipes: true, Explain: true})
		for _, host := range hosts {
			if slices.ContainsFunc(result.Assignments, func(a placement.Assignment) bool { return a.Host == host.Name }) {
				host.Status.Phase = api.HostClaimed
			}
		}
		plans = append(plans, result.Plan(key, groups))
	}
	return plans, nil
}
