package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/text"
)

func newScale(env *environment) *cobra.Command {
	var (
		change   change
		replicas int32
		group    string
		remove   []string
		erase    bool
	)
	cmd := &cobra.Command{
		Use: "scale (app NAME | cluster NAME [--group GROUP] [--remove HOST]) --replicas N", Args: cobra.RangeArgs(1, 2),
		Short: "Set the number of an App's pods, or of the hosts in a cluster's group",
		Long: `Set the number of an App's pods, or of the hosts in one of a cluster's groups. Nodes that leave are drained and wiped.
With --remove, those hosts leave; --group and --replicas may then be left out.
Empty hosts leave first. One that holds data stays until its PersistentVolumeClaims are deleted, unless --erase-volumes gives them up.

A later "muster apply" of a file that has the old number brings that back.`,
		Example: `  muster scale app greeter --replicas 5 --wait
  muster scale cluster shop --group general --replicas 4
  muster scale cluster shop --remove h7
  muster scale cluster shop --group control-plane --replicas 5
  muster scale cluster shop --group gateways --replicas 2`,
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, name := kindAndName(args)
			switch {
			case (kind != "app" && kind != "cluster") || name == "":
				return usagef("name an App or a Cluster, as in: muster scale app greeter --replicas 3")
			case !cmd.Flags().Changed("replicas") && len(remove) == 0 || replicas < 0:
				return usagef("give --replicas, with 0 or more")
			case kind == "app" && (group != "" || len(remove) > 0 || erase):
				return usagef("--group, --remove and --erase-volumes are for a cluster; an App has neither groups nor hosts")
			}
			return change.run(cmd, env, "scaled", func(manager *client.Client, namespace string) (metav1.Object, error) {
				if kind == "cluster" {
					scaling := scaling{group: group, remove: remove, eraseVolumes: erase}
					if cmd.Flags().Changed("replicas") {
						scaling.count = &replicas
					}
					return scaling.apply(cmd.Context(), manager, namespace, name)
				}
				patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas)
				return manager.Apps(namespace).Patch(cmd.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
			})
		},
	}
	cmd.Flags().Int32Var(&replicas, "replicas", 0, "the number of pods, or of active hosts")
	cmd.Flags().StringVar(&group, "group", "", "a group of workers, control-plane or gateways (default: the cluster's only group of workers)")
	cmd.Flags().StringSliceVar(&remove, "remove", nil, "hosts that leave the group")
	cmd.Flags().BoolVar(&erase, "erase-volumes", false, "give up the data on the hosts that leave the group; with --remove, only on those")
	change.addFlags(cmd)
	return cmd
}

// scaling is a change to one group of a cluster. A nil count is the present one less the hosts to remove.
type scaling struct {
	group        string
	count        *int32
	remove       []string
	eraseVolumes bool
	// uncounted are those of remove that the group has stopped counting already.
	uncounted []string
}

func (s scaling) apply(ctx context.Context, manager *client.Client, namespace, name string) (scaled *api.Cluster, err error) {
	s.remove = slices.Compact(slices.Sorted(slices.Values(s.remove)))
	for _, host := range s.remove {
		holder, claim, err := holderOf(ctx, manager, host)
		switch {
		case err != nil:
			return nil, err
		case holder == nil || holder.Namespace != namespace || holder.Name != name || claim.Standby:
			return nil, fmt.Errorf("host %q is no active host of cluster %q; `muster get hosts -l %s=%[2]s` lists those", host, name, api.LabelCluster)
		case s.group != "" && s.group != claim.Group:
			return nil, fmt.Errorf("host %q is in group %s, not %s; scale one group at a time", host, claim.Group, s.group)
		}
		if s.group = claim.Group; claim.Departure != "" {
			s.uncounted = append(s.uncounted, host)
		}
	}
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		cluster, err := manager.Clusters(namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			err = s.edit(cluster)
		}
		if err == nil {
			order := ctx
			if s.eraseVolumes && len(s.remove) > 0 {
				order = client.ErasingVolumes(ctx, api.EraseOnly(s.remove...))
			} else if s.eraseVolumes {
				order = client.ErasingVolumes(ctx, s.group)
			}
			scaled, err = manager.Clusters(namespace).Update(order, cluster, metav1.UpdateOptions{})
		}
		return err
	})
	return scaled, err
}

// edit also settles which group is meant.
func (s *scaling) edit(cluster *api.Cluster) error {
	spec := cluster.InEffect()
	groups := map[string]*api.HostGroup{api.ControlPlaneGroup: &spec.ControlPlane, api.GatewaysGroup: &spec.Gateways.HostGroup}
	for i := range spec.Workers {
		groups[spec.Workers[i].Name] = &spec.Workers[i].HostGroup
	}
	if s.group == "" && len(spec.Workers) == 1 {
		s.group = spec.Workers[0].Name
	}
	group := groups[s.group]
	switch choices := text.List(slices.Sorted(maps.Keys(groups))); {
	case s.group == "":
		return usagef("say with --group which group of cluster %q to scale: %s", cluster.Name, choices)
	case group == nil:
		return fmt.Errorf("cluster %q has no group %q. Choose one of %s, or add it to spec.workers", cluster.Name, s.group, choices)
	case group.Autoscale != nil:
		return fmt.Errorf("group %s of cluster %q scales by its pods. Change its autoscale.min or autoscale.max with `muster edit cluster %[2]s -n %s`", s.group, cluster.Name, cluster.Namespace)
	}
	// Hosts that an earlier command named may still be on their way out. Naming one again must not take another host along.
	var pending []string
	if !meta.IsStatusConditionTrue(cluster.Status.Conditions, api.ClusterRolledOut) {
		pending = group.RemoveFirst
	}
	count := group.Count - int32(len(slices.DeleteFunc(slices.Clone(s.remove), func(host string) bool {
		return slices.Contains(pending, host) || slices.Contains(s.uncounted, host)
	})))
	if s.count != nil && len(s.remove) > 0 && *s.count > count {
		return fmt.Errorf("group %s must shrink to %d for %s to leave. To keep its size, run `muster host replace %s`", s.group, count, text.List(s.remove), s.remove[0])
	}
	own, path := ownGroup(&cluster.Spec, s.group)
	own.Count, own.RemoveFirst = *cmp.Or(s.count, &count), slices.Compact(slices.Sorted(slices.Values(slices.Concat(pending, s.remove))))
	if own.Count == 0 && cluster.Spec.Template != "" {
		pin := cluster.EditPin()
		pin.Zeros = append(pin.Zeros, path+".count")
	}
	return nil
}

// ownGroup returns a group of a Cluster's own spec, and its path. It adds one that only the template has.
func ownGroup(spec *api.ClusterSpec, name string) (*api.HostGroup, string) {
	switch {
	case name == api.ControlPlaneGroup:
		return &spec.ControlPlane, "controlPlane"
	case name == api.GatewaysGroup:
		return &spec.Gateways.HostGroup, "gateways"
	case spec.Worker(name) == nil:
		spec.Workers = append(spec.Workers, api.WorkerGroup{Name: name})
	}
	return &spec.Worker(name).HostGroup, "workers." + name
}
