package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"

	"github.com/muster/muster/api"
)

func printPlan(out io.Writer, r api.Plan, format string) error {
	if format == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	}
	table := printers.GetNewTabWriter(out)
	if r.Feasible {
		list := func(hosts []string) string { return cmp.Or(strings.Join(hosts, ","), "<none>") }
		fmt.Fprintf(table, "cluster %q fits.\n\nGROUP\tACTIVE\tSTANDBY\n", r.Cluster)
		for _, group := range r.Groups {
			fmt.Fprintf(table, "%s\t%s\t%s\n", group.Name, list(group.Active), list(group.Standby))
		}
	} else {
		fmt.Fprintln(table, r.Message)
	}
	if len(r.Released) > 0 {
		fmt.Fprintf(table, "\nIt would release %s.\n", strings.Join(r.Released, ","))
	}
	for _, data := range r.Data {
		fate := "so it would stay until that is deleted, or given up with `muster host erase-volumes " + data.Host + "`"
		if data.Erased {
			fate = "which spec.wipe.volumes would erase"
		}
		fmt.Fprintf(table, "Host %s %s, %s.\n", data.Host, printers.EscapeTerminal(data.Volumes.Describe()), fate)
	}
	if len(r.Rejected) > 0 && (!r.Feasible || format == "wide") {
		fmt.Fprint(table, "\nGROUP\tREJECTED\tREASON\n")
		for _, rejection := range r.Rejected {
			fmt.Fprintf(table, "%s\t%s\t%s\n", rejection.Group, rejection.Host, printers.EscapeTerminal(rejection.Reason))
		}
	}
	return table.Flush()
}
