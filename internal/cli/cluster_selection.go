package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/cli/progress"
)

// selection is a command that changes the spec of one cluster or of many.
type selection struct {
	change
	selector, dryRun string
	everywhere       bool
}

func (s *selection) addFlags(cmd *cobra.Command, waits bool) {
	if waits {
		s.change.addFlags(cmd)
	}
	cmd.Flags().StringVarP(&s.selector, "selector", "l", "", "in place of a name: the clusters with these labels")
	cmd.Flags().BoolVarP(&s.everywhere, "all-namespaces", "A", false, "in place of a name: the clusters of all namespaces, or with -l those of them that match")
	addDryRunFlag(cmd, &s.dryRun, "have the manager check the change, and store nothing")
}

// addDryRunFlag takes kubectl's values too, which scripts are used to.
func addDryRunFlag(cmd *cobra.Command, value *string, usage string) {
	cmd.Flags().StringVar(value, "dry-run", "none", usage)
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "server"
}

func isDryRun(value string) (bool, error) {
	if !slices.Contains([]string{"none", "false", "server", "client", "true"}, value) {
		return false, usagef("--dry-run takes no value")
	}
	return value != "none" && value != "false", nil
}

// takeName returns the cluster's name, which is empty if flags select the clusters, and the arguments after it.
func (s *selection) takeName(cmd *cobra.Command, args []string, further int) (name string, rest []string, err error) {
	selects := s.everywhere || cmd.Flags().Changed("selector")
	switch selector, err := labels.Parse(s.selector); {
	case err != nil:
		return "", nil, usagef("--selector: %v", err)
	case cmd.Flags().Changed("selector") && selector.Empty():
		// An unset shell variable would otherwise select every cluster.
		return "", nil, usagef("--selector must not be empty")
	case selects && len(args) > further:
		return "", nil, usagef("name a cluster, or select some with -l or -A, but not both")
	case selects:
		return "", args, nil
	case len(args) == 0 || clusterName(args[0]) == "":
		return "", nil, usagef("name a cluster, or select some with -l or -A")
	}
	return clusterName(args[0]), args[1:], nil
}

// unchangedError is for a selected cluster that is as it should be.
type unchangedError struct{ error }

// run merges JSON into each cluster's spec. One that refuses holds up no other. The function may replace done with more to say.
func (s *selection) run(cmd *cobra.Command, env *environment, name, done string, spec func(*client.Client, *api.Cluster, *string) (string, error)) error {
	dry, err := isDryRun(s.dryRun)
	if err != nil {
		return err
	}
	if s.timeout < 0 {
		return usagef("--timeout must not be negative")
	}
	manager, namespace, err := env.clientAndNamespace()
	if err != nil {
		return err
	}
	clusters, err := s.find(cmd.Context(), manager, namespace, name)
	if err != nil {
		return err
	}
	options, note := metav1.PatchOptions{}, ""
	if dry {
		options.DryRun, note = []string{metav1.DryRunAll}, " (dry run)"
	}
	var targets []progress.Target
	failed := 0
	for _, cluster := range clusters {
		title, outcome := "cluster."+api.Group+"/"+cluster.Name, done
		if s.everywhere {
			title += " -n " + cluster.Namespace
		}
		patch, err := spec(manager, &cluster, &outcome)
		var changed *api.Cluster
		if err == nil {
			changed, err = manager.Clusters(cluster.Namespace).Patch(cmd.Context(), cluster.Name, types.MergePatchType, []byte(`{"spec": `+patch+`}`), options)
		}
		switch _, unchanged := errors.AsType[unchangedError](err); {
		case err == nil:
			targets = append(targets, progress.TargetOf(changed, false))
			fmt.Fprintf(env.Out, "%s %s%s\n", title, outcome, note)
		case name != "" || cmd.Context().Err() != nil:
			return err
		case unchanged:
			fmt.Fprintf(env.Out, "%s unchanged\n", title)
		default:
			failed++
			fmt.Fprintf(env.ErrOut, "error: %s: %v\n", title, err)
		}
	}
	if s.wait && !dry && len(targets) > 0 {
		err = progress.Wait(cmd.Context(), manager, targets, s.timeout, env.ErrOut)
	}
	if failed > 0 {
		err = errors.Join(err, fmt.Errorf("%d of %d clusters refused the change", failed, len(clusters)))
	}
	return err
}

func (s *selection) find(ctx context.Context, manager *client.Client, namespace, name string) ([]api.Cluster, error) {
	if name != "" {
		cluster, err := manager.Clusters(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return []api.Cluster{*cluster}, nil
	}
	if s.everywhere {
		namespace = metav1.NamespaceAll
	}
	list, err := manager.Clusters(namespace).List(ctx, metav1.ListOptions{LabelSelector: s.selector})
	if err != nil {
		return nil, err
	}
	if list.Items = slices.DeleteFunc(list.Items, func(c api.Cluster) bool { return c.DeletionTimestamp != nil }); len(list.Items) == 0 {
		return nil, errors.New("no cluster matches; `muster get clusters -A --show-labels` lists them")
	}
	return list.Items, nil
}
