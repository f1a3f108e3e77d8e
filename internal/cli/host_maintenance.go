package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/cli/progress"
)

func patchHost(ctx context.Context, manager *client.Client, name, spec string) (*api.Host, error) {
	return manager.Hosts().Patch(ctx, name, types.MergePatchType, []byte(`{"spec": `+spec+`}`), metav1.PatchOptions{})
}

func cordon(manager *client.Client, ctx context.Context, name string) error {
	_, err := patchHost(ctx, manager, name, `{"unschedulable": true}`)
	return err
}

// uncordon ends all that the caller may end. A tenant writes no Host, and has only its own drain.
func uncordon(manager *client.Client, ctx context.Context, name string) error {
	host, err := patchHost(ctx, manager, name, `{"unschedulable": null, "drain": null}`)
	if apierrors.IsForbidden(err) || err == nil && host.Status.Claim != nil && host.Status.Claim.Drain {
		return manager.UndrainHost(ctx, name)
	}
	return err
}

// holderOf returns the cluster that holds a host, or nil.
func holderOf(ctx context.Context, manager *client.Client, name string) (*api.Cluster, *api.HostClaim, error) {
	host, err := manager.Hosts().Get(ctx, name, metav1.GetOptions{})
	if err != nil || host.Status.Phase != api.HostClaimed || host.Status.Claim == nil {
		return nil, nil, err
	}
	namespace, cluster, _ := strings.Cut(host.Status.Claim.Cluster, "/")
	holder, err := manager.Clusters(namespace).Get(ctx, cluster, metav1.GetOptions{})
	return holder, host.Status.Claim, err
}

func newHostDrain(env *environment) *cobra.Command {
	timeout := rolloutTimeout
	var request api.DrainRequest
	cmd := forEachHost(env, "drain", "drained", "Cordon hosts and empty their Nodes, for planned work", func(manager *client.Client, ctx context.Context, name string) error {
		if err := manager.DrainHost(ctx, name, request); err != nil {
			return err
		}
		return awaitCluster(ctx, env, timeout, "host "+name+" to be drained", func(ctx context.Context) (string, error) {
			cluster, claim, err := holderOf(ctx, manager, name)
			if err != nil || cluster == nil || claim.Standby || claim.Group == api.GatewaysGroup || slices.Contains(cluster.Status.Drained, name) {
				return "", err
			}
			if cluster.Spec.Paused {
				return "", fmt.Errorf("host %q is drained once its cluster is no longer paused. Run `muster resume %s -n %s`", name, cluster.Name, cluster.Namespace)
			}
			if blocker := cluster.Blocker(); blocker.Status != metav1.ConditionTrue {
				return blocker.Message, nil
			}
			return "draining", nil
		})
	})
	cmd.Long = `Cordon hosts and empty their Nodes, one host after another, and return when that is done. Each stays in its cluster.
Repair leaves a drained host alone, so it may be switched off. "muster host uncordon" puts it back to work.
A tenant may drain the hosts that it holds. That cordons nothing, and ends when the host leaves its cluster.

A drain after which a cluster's etcd would lack a majority, were the drained hosts switched off, needs --force.`
	drainEach := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, hosts []string) error {
		manager, err := env.client()
		if err != nil {
			return err
		}
		if err := checkOutage(cmd.Context(), manager, api.OutageDrain, request.Force, hosts); err != nil {
			return err
		}
		return drainEach(cmd, hosts)
	}
	cmd.Flags().BoolVar(&request.Force, "force", false, forceUsage)
	cmd.Flags().DurationVar(&timeout, "timeout", timeout, "how long to wait for each host; 0 means no limit")
	return cmd
}

// awaitCluster polls until look has nothing more to wait for, and prints each new thing that it does wait for.
func awaitCluster(ctx context.Context, env *environment, timeout time.Duration, what string, look func(context.Context) (waitingFor string, err error)) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	var last string
	err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		waitingFor, err := look(ctx)
		if waitingFor != "" && waitingFor != last {
			last = waitingFor
			fmt.Fprintln(env.ErrOut, progress.Clean(waitingFor))
		}
		return waitingFor == "", err
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("gave up waiting for %s: %s. The manager keeps working on it", what, progress.Clean(last))
	}
	return err
}
