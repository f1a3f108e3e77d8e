package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/cli/progress"
)

func newRotateCA(env *environment) *cobra.Command {
	var (
		request api.RotateRequest
		wait    bool
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use: "ca CLUSTER", Short: "Replace a cluster's CAs, and its keys for service accounts and for Secrets", Args: cobra.ExactArgs(1),
		Long: `Replace the CAs of a cluster, its etcd and its front proxy, and every key and certificate under them. Also replace the key
that signs service accounts' tokens, the key that encrypts Secrets, and the key of the floating address's election.
The API servers restart four times and the other programs once, a host at a time. Pods do not restart, and get new tokens.
Tokens that were copied out of the cluster end. The old CA is dropped once its kubeconfigs have expired or been revoked.
The managers do the work, so it goes on without this command, and running it again meanwhile only follows it.`,
		Example: `  muster rotate ca shop
  # after a leak: do not wait for the old CA's kubeconfigs, and replace the jump host's key too
  muster rotate ca shop --end-kubeconfigs --jump-host-key`,
		RunE: func(cmd *cobra.Command, args []string) error {
			at, err := env.clusterAt(args[0])
			if err != nil {
				return err
			}
			fingerprint, err := at.manager.RotateAuthority(cmd.Context(), at.namespace, at.name, request)
			if err != nil {
				return err
			}
			outcome := "is getting a new CA"
			if wait {
				if outcome, err = awaitRotation(cmd.Context(), env, at, fingerprint, request, timeout); err != nil {
					return fmt.Errorf("%w. The condition %s of cluster %q shows the rotation as it goes on", err, api.ClusterAuthorityRotated, at.name)
				}
			}
			_, err = fmt.Fprintf(env.Out, "cluster.muster.dev/%s %s\n", at.name, outcome)
			return err
		},
	}
	cmd.Flags().BoolVar(&request.EndKubeconfigs, "end-kubeconfigs", false, "end the old CA's kubeconfigs with it, in place of waiting for them")
	cmd.Flags().BoolVar(&request.JumpHostKey, "jump-host-key", false, "also replace the jump host's key; SSH clients refuse the jump host until they forget the old one")
	cmd.Flags().BoolVar(&wait, "wait", true, "follow the rotation until it is done, or waits only for kubeconfigs")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "how long to follow it; 0 means no limit")
	return cmd
}

func awaitRotation(ctx context.Context, env *environment, at clusterAt, fingerprint string, request api.RotateRequest, timeout time.Duration) (string, error) {
	var last metav1.Condition
	err := follow(ctx, env, timeout, func(ctx context.Context) (string, bool, error) {
		cluster, err := at.manager.Clusters(at.namespace).Get(ctx, at.name, metav1.GetOptions{})
		if err != nil {
			return "", false, err
		}
		condition := meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterAuthorityRotated)
		// Until the status has this CA, the condition is about an earlier rotation.
		if status := cluster.Status.Certificates; condition == nil || last.Reason == "" && (status == nil || status.Authority != fingerprint) {
			return "starting", false, nil
		}
		last = *condition
		lingers := last.Reason == api.ReasonWaitingForKubeconfigs && !request.EndKubeconfigs
		return last.Message, lingers || last.Reason == api.ReasonReady || last.Reason == api.ReasonRotationHeld, nil
	})
	switch {
	case err != nil:
		return "", err
	case last.Reason == api.ReasonRotationHeld:
		return "", fmt.Errorf("the rotation is held at %s", progress.Clean(last.Message))
	case last.Reason == api.ReasonWaitingForKubeconfigs:
		fmt.Fprintf(env.ErrOut, "The rest happens by itself, from %s.\n", progress.Clean(last.Message))
		return "has a new CA, and still admits the old one's kubeconfigs", nil
	}
	fmt.Fprintf(env.ErrOut, "Done: %s.\n", progress.Clean(last.Message))
	return "has a new CA", nil
}
