package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/bundle"
	"github.com/muster/muster/internal/cli/progress"
)

// maxLogBytes is the most that one --log may hold.
const maxLogBytes = 64 << 20

func newSupportBundle(env *environment) *cobra.Command {
	var (
		options bundle.Options
		output  string
		logs    []string
	)
	cmd := &cobra.Command{
		Use: "support-bundle", Short: "Gather the site's state and its hosts' logs into one file, without secrets", Args: cobra.NoArgs,
		Long: `Gather the resources and events that you may read, and the checks and logs of some hosts, into one file.
With --namespace, take only that tenant's clusters and hosts.

No Secret is read. Annotations, variables' values, containers' arguments and extraArgs are taken out, and so is whatever looks
like a key, a token or a password in a log. Names and addresses stay. Look through the file before you send it.`,
		Example: `  muster support-bundle
  muster support-bundle --namespace shop --host h7 --host h8 --tail 5000
  muster support-bundle --log <(journalctl -u muster-server --since -1h)`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkOutputFile(output); err != nil {
				return err
			}
			if options.Lines < 1 || options.MaxHosts < 0 {
				return usagef("--tail must be at least 1, and --max-hosts at least 0")
			}
			for _, path := range logs {
				log, err := readLog(path)
				if err != nil {
					return fmt.Errorf("reading --log: %w", err)
				}
				options.Logs = append(options.Logs, log)
			}
			config, err := env.restConfig()
			if err != nil {
				return err
			}
			options.Namespace, options.Hosts = *env.kube.Namespace, slices.Compact(slices.Sorted(slices.Values(options.Hosts)))
			gathered, unread := bundle.Gather(cmd.Context(), config, options, env.ErrOut)
			if cmd.Context().Err() != nil {
				return errors.New("interrupted")
			}
			for _, missing := range gathered.Missing {
				fmt.Fprintln(env.ErrOut, "Left out", progress.Clean(missing))
			}
			if err := env.writeOutput(output, "wrote "+output, gathered.WriteArchive); err != nil || unread == nil {
				return err
			}
			return errors.New("the manager could not be read, so the bundle is incomplete. Add the manager's own log with --log")
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&output, "output", "o", "muster-support.tar.gz", "the file to write, or - for standard output")
	flags.StringSliceVar(&options.Hosts, "host", nil, "a host to take checks and logs from (default: those in trouble, then control planes, then other nodes)")
	flags.IntVar(&options.MaxHosts, "max-hosts", 20, "how many hosts to pick without --host")
	flags.IntVar(&options.Lines, "tail", 1000, "how many lines of each program's log to take")
	flags.StringArrayVar(&logs, "log", nil, "a further `FILE` to redact and add, such as a manager's or an agent's journal")
	return cmd
}

func readLog(path string) (bundle.Log, error) {
	file, err := os.Open(path)
	if err != nil {
		return bundle.Log{}, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxLogBytes+1))
	if len(content) > maxLogBytes {
		return bundle.Log{}, fmt.Errorf("%s is over %d MiB. Give only its end", path, maxLogBytes>>20)
	}
	return bundle.Log{Name: path, Text: string(content)}, err
}
