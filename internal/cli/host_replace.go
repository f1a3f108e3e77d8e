package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/cli/progress"
)

func newHostReplace(env *environment) *cobra.Command {
	change := change{timeout: rolloutTimeout}
	var cancel, eraseVolumes bool
	cmd := &cobra.Command{
		Use: "replace NAME", Short: "Have another host take this one's place in its cluster", Args: cobra.ExactArgs(1),
		Long: `Cordon a host and have another take its place: a standby if its group has one. A live host leaves once its successor serves,
and is drained and wiped. A silent one is switched off, and quarantined until it returns. Without a host that fits, nothing changes.

A host that holds data stays beside its successor until its PersistentVolumeClaims are deleted, unless --erase-volumes gives them up.
A tenant may replace the hosts that it holds. That cordons nothing, so tell an administrator of a machine that is faulty.`,
		Example: "  muster host replace h7 --wait",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, name := cmd.Context(), args[0]
			if eraseVolumes && cancel {
				return usagef("give either --cancel or --erase-volumes")
			}
			manager, err := env.client()
			if err != nil {
				return err
			}
			cluster, _, err := holderOf(ctx, manager, name)
			if err != nil {
				return err
			}
			done, order := "is being replaced", ctx
			if eraseVolumes {
				order = client.ErasingVolumes(ctx, api.EraseAllGroups)
			}
			if cancel {
				done, err = "stays", manager.CancelReplacement(ctx, name)
				if host, unread := manager.Hosts().Get(ctx, name, metav1.GetOptions{}); unread == nil && host.Spec.Unschedulable {
					done += ", and is still cordoned"
				}
			} else if err = manager.ReplaceHost(order, name); err == nil {
				// Only an administrator cordons.
				err = cmp.Or(utilerrors.FilterOut(cordon(manager, ctx, name), apierrors.IsForbidden), warnOfData(ctx, env, manager, cluster, name, eraseVolumes))
			}
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintf(env.Out, "host/%s %s\n", name, done); err != nil || !change.wait || cluster == nil {
				return err
			}
			return progress.Wait(ctx, manager, []progress.Target{progress.TargetOf(cluster, false)}, change.timeout, env.ErrOut)
		},
	}
	cmd.Flags().BoolVar(&cancel, "cancel", false, "take back the replacement of a host that has not begun to leave")
	cmd.Flags().BoolVar(&eraseVolumes, "erase-volumes", false, "give up the data that the host holds")
	change.addFlags(cmd)
	return cmd
}

// warnOfData says what becomes of the data on a host that is being replaced.
func warnOfData(ctx context.Context, env *environment, manager *client.Client, cluster *api.Cluster, name string, erase bool) error {
	host, err := manager.Hosts().Get(ctx, name, metav1.GetOptions{})
	if err != nil || cluster == nil || !host.Status.Volumes.Any() {
		// A tenant no longer sees a host that has left.
		return utilerrors.FilterOut(err, apierrors.IsNotFound)
	}
	fate := fmt.Sprintf("so it stays beside its successor. Delete those PersistentVolumeClaims, or run `muster host erase-volumes %s`", name)
	if erase || cluster.InEffect().Wipe.Volumes == api.VolumesErase {
		fate = "which is erased"
	}
	_, err = fmt.Fprintf(env.ErrOut, "Warning: host %s %s, %s\n", name, progress.Clean(host.Status.Volumes.Describe()), fate)
	return err
}
