package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/text"
)

func newScale(env *environment) *cobra.Command {
	var (
		change   change
		replicas int32
		group    string
	)
	cmd := &cobra.Command{
		Use: "scale (app NAME | cluster NAME [--group GROUP]) --replicas N", Args: cobra.RangeArgs(1, 2),
		Short: "Set the number of an App's pods, or of a cluster's workers or gateways",
		Long: `Set the number of an App's pods, or of the hosts in one of a cluster's groups. Workers that leave are drained and wiped.

A later "muster apply" of a file that has the old number brings that back.`,
		Example: `  muster scale app greeter --replicas 5 --wait
  muster scale cluster shop --group general --replicas 4
  muster scale cluster shop --group gateways --replicas 2`,
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, name := kindAndName(args)
			switch {
			case (kind != "app" && kind != "cluster") || name == "":
				return usagef("name an App or a Cluster, as in: muster scale app greeter --replicas 3")
			case !cmd.Flags().Changed("replicas") || replicas < 0:
				return usagef("give --replicas, with 0 or more")
			case kind == "app" && group != "":
				return usagef("--group is for a cluster; an App has none")
			}
			return change.run(cmd, env, "scaled", func(manager *client.Client, namespace string) (metav1.Object, error) {
				if kind == "cluster" {
					return scaleGroup(cmd.Context(), manager, namespace, name, group, replicas)
				}
				patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas)
				return manager.Apps(namespace).Patch(cmd.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
			})
		},
	}
	cmd.Flags().Int32Var(&replicas, "replicas", 0, "the number of pods, or of active hosts")
	cmd.Flags().StringVar(&group, "group", "", "a group of workers, or gateways (default: the cluster's only group of workers)")
	change.addFlags(cmd)
	return cmd
}

func scaleGroup(ctx context.Context, manager *client.Client, namespace, name, group string, count int32) (*api.Cluster, error) {
	clusters := manager.Clusters(namespace)
	if field := map[string]string{api.GatewaysGroup: "gateways", api.ControlPlaneGroup: "controlPlane"}[group]; field != "" {
		return clusters.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"spec": {%q: {"count": %d}}}`, field, count), metav1.PatchOptions{})
	}
	cluster, err := clusters.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var groups []string
	for _, workers := range cluster.Spec.Workers {
		groups = append(groups, workers.Name)
	}
	if group == "" && len(groups) == 1 {
		group = groups[0]
	}
	i := slices.Index(groups, group)
	switch choices := text.List(append(groups, api.GatewaysGroup)); {
	case group == "":
		return nil, usagef("say with --group which group of cluster %q to scale: %s", name, choices)
	case i < 0:
		return nil, fmt.Errorf("cluster %q has no group %q. Choose one of %s, or add it to spec.workers", name, group, choices)
	}
	// The test fails if somebody has reordered the groups meanwhile.
	patch := fmt.Appendf(nil, `[{"op": "test", "path": "/spec/workers/%d/name", "value": %q}, {"op": "add", "path": "/spec/workers/%[1]d/count", "value": %[3]d}]`, i, group, count)
	return clusters.Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{})
}
