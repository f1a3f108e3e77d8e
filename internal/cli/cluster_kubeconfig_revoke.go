package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/text"
)

func listKubeconfigs(ctx context.Context, env *environment, at clusterAt, output string) error {
	all, err := at.manager.Kubeconfigs(ctx, at.namespace, at.name)
	if err != nil {
		return err
	}
	if output == "json" {
		return json.NewEncoder(env.Out).Encode(all)
	}
	if len(all.Unconfirmed) > 0 {
		fmt.Fprintf(env.ErrOut, "The API server of %s may still admit revoked kubeconfigs.\n", text.List(all.Unconfirmed))
	}
	if all.Incomplete {
		fmt.Fprintln(env.ErrOut, "The site was restored, so kubeconfigs that were issued after its backup may be missing here. --revoke all ends those too, with or without --user.")
	}
	return printRows(env.Out, "", []string{"ID", "USER", "GROUPS", "EXPIRES", "ISSUED BY", "STATE"}, all.Items, func(k api.Kubeconfig) []string {
		state := "valid"
		if k.Revoked {
			state = "revoked"
		} else if k.OldAuthority {
			state = "valid, old CA"
		}
		return []string{k.ID, k.User, cmp.Or(strings.Join(k.Groups, ","), "<none>"), k.Expires.Format(time.RFC3339), k.IssuedBy, state}
	})
}

func (o *kubeconfigOptions) revokes(word string) bool { return slices.Equal(o.revoke, []string{word}) }

// revokeKubeconfigs says that they are revoked only once every API server has been seen to refuse them.
func (o *kubeconfigOptions) revokeKubeconfigs(ctx context.Context, env *environment, at clusterAt) error {
	request := api.RevokeRequest{IDs: o.revoke}
	if o.revokes("all") {
		request = api.RevokeRequest{All: true, User: o.request.User}
	} else if o.revokes("old") {
		all, err := at.manager.Kubeconfigs(ctx, at.namespace, at.name)
		if err != nil {
			return err
		}
		request.IDs = nil
		for _, k := range all.Items {
			if k.OldAuthority {
				request.IDs = append(request.IDs, k.ID)
			}
		}
		if len(request.IDs) == 0 {
			_, err := fmt.Fprintln(env.ErrOut, "No kubeconfig of an old CA is left.")
			return err
		}
	}
	revoked, err := at.manager.RevokeKubeconfigs(ctx, at.namespace, at.name, request)
	if err != nil {
		return err
	}
	err = follow(ctx, env, o.timeout, func(ctx context.Context) (string, bool, error) {
		all, err := at.manager.Kubeconfigs(ctx, at.namespace, at.name)
		if len(all.Unconfirmed) == 0 {
			return "", true, err
		}
		if len(all.Outdated) > 0 {
			return "waiting for an administrator to run `muster upgrade agents`, since the agent of " + text.List(all.Outdated) + " is too old for this after the site's restore", false, nil
		}
		return "waiting for the API server of " + text.List(all.Unconfirmed), false, nil
	})
	if err != nil {
		return fmt.Errorf("%w. The revocation stands, and reaches each host when its agent answers; until then that host admits the kubeconfig", err)
	}
	for _, k := range revoked.Items {
		fmt.Fprintf(env.Out, "kubeconfig/%s revoked\n", k.ID)
	}
	if revoked.Incomplete && request.All {
		fmt.Fprintln(env.ErrOut, "This also ends the kubeconfigs that the site's restore has taken off the list.")
	}
	return nil
}
