package cli

import (
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"

	"github.com/muster/muster/internal/cli/progress"
	"github.com/muster/muster/internal/cli/screen"
	"github.com/muster/muster/internal/durable"
)

// Whatever a command prints may hold a tenant's or a host's words. So the streams of its environment spell out control characters,
// also in a pipe, whose other end is often a pager or grep. Only data that is asked for, and does not go to a terminal, stays exact.

// prepareOutput settles how a command's output is treated, once its command line is parsed.
func (e *environment) prepareOutput(cmd *cobra.Command, args []string) {
	data := asksForData(cmd, args)
	if data {
		e.out.CarryData()
	}
	// These two print objects, and never write one back.
	if cmd.Parent() == cmd.Root() && (cmd.Name() == "get" || cmd.Name() == "describe") {
		// The manager makes the tables, and in JSON and YAML no field can pass for another.
		structured := cmd.Name() == "get" && slices.Contains([]string{"", "wide", "name", "json", "yaml", "kyaml"}, outputFormat(cmd))
		e.flattenFields = !structured && (!data || screen.Terminal(e.out) != nil)
	}
}

// asksForData reports whether a command line wants standard output for a program: by naming the file "-", or a format other than a table.
func asksForData(cmd *cobra.Command, args []string) bool {
	format := outputFormat(cmd)
	isTable := format == "" || format == "wide" || strings.HasPrefix(format, "custom-columns")
	return slices.Contains(args, "-") || cmd.Flags().Changed("raw") || !isTable
}

func outputFormat(cmd *cobra.Command) string {
	if flag := cmd.Flags().Lookup("output"); flag != nil && flag.Value.String() != "" {
		return flag.Value.String()
	}
	if cmd.Flags().Changed("template") {
		return "template"
	}
	return ""
}

// guardLibraryLogs takes the logs that libraries would write to standard error themselves. client-go's quote what a tenant's API server says.
func guardLibraryLogs(stderr io.Writer) {
	guarded := screen.New(stderr)
	log.SetOutput(guarded)
	klog.SetSlogLogger(slog.New(slog.NewTextHandler(guarded, nil)))
	// gRPC warns of each attempt to reach an etcd member that is down, which the conditions say once.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, guarded))
}

func checkOutputFile(path string) error {
	if info, err := os.Lstat(path); path == "" || path != "-" && err == nil && !info.Mode().IsRegular() {
		return usagef("--output must name a plain file, or be - for standard output")
	}
	return nil
}

// writeOutput writes to standard output for "-". Otherwise it writes a private file, whole or not at all, and prints done.
func (e *environment) writeOutput(path, done string, write func(io.Writer) error) error {
	if path == "-" {
		return write(e.Out)
	}
	if err := durable.WriteFrom(path, 0o600, write); err != nil {
		return err
	}
	_, err := fmt.Fprintln(e.Out, done)
	return err
}

// printRows prints aligned columns. The cells may be an agent's word, so they are cleaned.
func printRows[T any](out io.Writer, indent string, header []string, items []T, cells func(T) []string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, indent+strings.Join(header, "\t"))
	for _, item := range items {
		row := cells(item)
		for i := range row {
			row[i] = progress.Clean(row[i])
		}
		fmt.Fprintln(table, indent+strings.Join(row, "\t"))
	}
	return table.Flush()
}

// forEach acts on every name, even after one has failed, and prints kind/name and done for each that succeeds.
func (e *environment) forEach(kind, done string, names []string, act func(name string) error) error {
	var failures []error
	for _, name := range names {
		if err := act(name); err != nil {
			failures = append(failures, err)
		} else {
			fmt.Fprintf(e.Out, "%s/%s %s\n", kind, name, done)
		}
	}
	return errors.Join(failures...)
}
