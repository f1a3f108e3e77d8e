package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func newToken(env *environment) *cobra.Command {
	return parent("token", "Manage the tokens of joining hosts, tenants, viewers and administrators",
		newTokenCreate(env), newTokenList(env), newTokenRevoke(env), newTokenConfirm(env))
}

func newTokenCreate(env *environment) *cobra.Command {
	var request api.TokenRequest
	var output string
	cmd := &cobra.Command{
		Use: "create", Short: "Print a new token: by default, one that agents join with", Args: cobra.NoArgs,
		Example: `  muster token create --ttl 1h
  muster token create --host h7
  muster token create --role viewer --description dashboards
  (umask 077; muster token create --role tenant --namespace shop -o kubeconfig > shop-team.muster)`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request.Namespace = *env.kube.Namespace
			if faults := tokenUsage(request, cmd.Flags().Changed("ttl"), output); len(faults) > 0 {
				return usagef("%s", strings.Join(faults, "\n"))
			}
			manager, err := env.client()
			if err != nil {
				return err
			}
			token, err := manager.CreateToken(cmd.Context(), request)
			if err != nil {
				return err
			}
			if err := env.printToken(token, output); err != nil {
				return err
			}
			fmt.Fprintf(env.ErrOut, "The token %s expires at %s, and cannot be shown again.\n", token.ID, token.Expires.Format(time.RFC3339))
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&request.Role), "role", string(api.RoleAgent), "agent for a join token, tenant with --namespace, viewer of the site or of --namespace, or admin")
	flags.DurationVar(&request.TTL.Duration, "ttl", 0, "how long the token works (default 24h for a join token, else 720h)")
	flags.StringVar(&request.Host, "host", "", "bind a join token to this host name, and to one use")
	flags.StringVar(&request.Description, "description", "", "who or what the token is for")
	flags.StringVarP(&output, "output", "o", "", "kubeconfig for a Muster config, or json, in place of the bare token")
	return cmd
}

func tokenUsage(request api.TokenRequest, ttlGiven bool, output string) (faults []string) {
	check := func(wrong bool, fault string) {
		if wrong {
			faults = append(faults, fault)
		}
	}
	joins, tenant, viewer := request.Role == api.RoleAgent, request.Role == api.RoleTenant, request.Role == api.RoleViewer
	check(!joins && !tenant && !viewer && request.Role != api.RoleAdmin, "--role must be agent, tenant, viewer or admin")
	check(tenant && request.Namespace == "", "--role tenant needs --namespace")
	check(!tenant && !viewer && request.Namespace != "", "--namespace limits only a tenant's or a viewer's token; add --role tenant or --role viewer")
	check(!joins && request.Host != "", "--host is only for a join token")
	check(ttlGiven && request.TTL.Duration <= 0, "--ttl must be positive, such as 1h")
	check(!slices.Contains([]string{"", "kubeconfig", "json"}, output), "--output must be kubeconfig or json")
	check(joins && output == "kubeconfig", "a join token does not open the API; for a Muster config, add --role tenant, viewer or admin")
	return faults
}

func (e *environment) printToken(token api.Token, output string) error {
	switch output {
	case "json":
		return json.NewEncoder(e.Out).Encode(token)
	case "":
		_, err := fmt.Fprintln(e.Out, token.Token)
		return err
	}
	own, err := e.restConfig()
	if err != nil {
		return err
	}
	if err := rest.LoadTLSFiles(own); err != nil {
		return err
	}
	user := "muster-" + token.ID
	config, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"muster": {Server: own.Host, CertificateAuthorityData: own.CAData, TLSServerName: own.ServerName}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Token: token.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"muster": {Cluster: "muster", AuthInfo: user, Namespace: token.Namespace}},
		CurrentContext: "muster",
	})
	if err == nil {
		_, err = e.Out.Write(config)
	}
	return err
}

func newTokenList(env *environment) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use: "list", Short: "List the tokens that work or are suspended, without their secrets", Args: cobra.NoArgs,
		Example: "  muster token list\n  muster token list --namespace shop -o json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if output != "" && output != "json" {
				return usagef("--output must be json")
			}
			manager, err := env.client()
			if err != nil {
				return err
			}
			tokens, err := manager.Tokens(cmd.Context())
			if err != nil {
				return err
			}
			if namespace := *env.kube.Namespace; namespace != "" {
				tokens = slices.DeleteFunc(tokens, func(t api.Token) bool { return t.Namespace != namespace })
			}
			if output == "json" {
				return json.NewEncoder(env.Out).Encode(tokens)
			}
			return printRows(env.Out, "", []string{"ID", "ROLE", "FOR", "STATE", "EXPIRES", "CREATED BY", "DESCRIPTION"}, tokens, tokenRow)
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "json, in place of a table")
	return cmd
}

func tokenRow(t api.Token) []string {
	state, expires := "active", "<none>"
	if t.Suspended {
		state = "suspended"
	}
	if !t.Expires.IsZero() {
		expires = t.Expires.Format(time.RFC3339)
	}
	return []string{t.ID, string(t.Role), cmp.Or(t.Namespace, t.Host, "<any>"), state, expires, cmp.Or(t.CreatedBy, "<none>"), t.Description}
}

// tokenIDs also takes whole tokens, which are KIND.ID.SECRET. The secret must go into no URL and no log.
func tokenIDs(given []string) (ids []string) {
	for _, id := range given {
		if parts := strings.Split(id, "."); len(parts) > 2 {
			id = parts[1]
		}
		ids = append(ids, id)
	}
	return ids
}

func newTokenConfirm(env *environment) *cobra.Command {
	var request api.Confirmation
	cmd := &cobra.Command{
		Use: "confirm (ID... | --all)", Short: "Let suspended tokens and logins work again",
		Long: `Let suspended tokens and logins work again. A restored site suspends all of them, since its backup cannot tell which
were revoked later. First revoke those again, and delete the Tenants that were deleted. "muster token list" shows the IDs;
oidc:NAMESPACE stands for that namespace's OIDC logins.`,
		Example: "  muster token confirm k3v7qz2d oidc:shop\n  muster token confirm --all",
		RunE: func(cmd *cobra.Command, ids []string) error {
			if request.All == (len(ids) > 0) {
				return usagef("give either IDs from `muster token list`, or --all")
			}
			if request.All && *env.kube.Namespace != "" {
				return usagef("--all is for the whole site; give the IDs from `muster token list -n %s`", *env.kube.Namespace)
			}
			manager, err := env.client()
			if err != nil {
				return err
			}
			request.IDs = tokenIDs(ids)
			confirmed, err := manager.ConfirmTokens(cmd.Context(), request)
			for _, id := range confirmed {
				fmt.Fprintf(env.Out, "token/%s confirmed\n", id)
			}
			if err == nil && len(confirmed) == 0 {
				fmt.Fprintln(env.ErrOut, "No restore has left anything suspended.")
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&request.All, "all", false, "confirm all that a restore has suspended")
	return cmd
}

func newTokenRevoke(env *environment) *cobra.Command {
	return &cobra.Command{
		Use: "revoke ID...", Short: "End tokens at once, with their open watches", Args: cobra.MinimumNArgs(1),
		Long:    "End tokens at once, with their open watches. A whole token will do in place of its ID. Hosts that a token enrolled stay enrolled.",
		Example: "  muster token revoke k3v7qz2d",
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, ids []string) error {
			return env.forEach("token", "revoked", tokenIDs(ids), func(id string) error { return manager.RevokeToken(ctx, id) })
		}),
	}
}
