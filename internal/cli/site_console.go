package cli

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/console"
)

func newConsole(env *environment) *cobra.Command {
	var (
		port      uint16
		noBrowser bool
	)
	cmd := &cobra.Command{
		Use: "console", Short: "Open a live, read-only page about the site", Args: cobra.NoArgs, SuggestFor: []string{"ui", "dashboard"},
		Long: `Open a live, read-only page about the site: its racks, clusters, rollouts, tenants and backups, and what needs attention.

The page is served on 127.0.0.1 until this command is stopped. It shows all that your credentials may read, or with
--namespace one tenant's clusters and hosts. Its address holds a secret, so do not share it.`,
		Example: "  muster console\n  muster console --namespace shop --port 8443 --no-browser",
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := env.restConfig()
			if err != nil {
				return err
			}
			// The page says what goes wrong with a watch.
			klog.SetSlogLogger(slog.New(slog.DiscardHandler))
			// A limit on each request would cut the watches short.
			config.Timeout = 0
			manager, err := client.New(config)
			if err != nil {
				return err
			}
			asking, cancel := context.WithTimeout(cmd.Context(), 15*time.Second)
			defer cancel()
			if _, err := manager.VisibleNamespaces(asking); err != nil {
				return fmt.Errorf("the manager at %s cannot be read: %w", config.Host, err)
			}
			page, err := console.Listen(console.Config{Manager: manager, Title: strings.TrimPrefix(config.Host, "https://"), Namespace: *env.kube.Namespace, Port: port})
			if err != nil {
				return fmt.Errorf("%w. Give another --port, or none", err)
			}
			fmt.Fprintln(env.ErrOut, "The console is at this address until you press Ctrl-C:")
			fmt.Fprintln(env.Out, page.URL())
			if !noBrowser {
				go openBrowser(page.OneTimeURL())
			}
			return page.Serve(cmd.Context())
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "the port on 127.0.0.1 (default: a free one)")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address")
	return cmd
}
