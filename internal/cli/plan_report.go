package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"

	"github.com/muster/muster/internal/placement"
)

// planReport is what plan prints for one cluster. Its lists are never null.
type planReport struct {
	Cluster  string      `json:"cluster"`
	Feasible bool        `json:"feasible"`
	Message  string      `json:"message,omitempty"`
	Groups   []planGroup `json:"groups"`
	// Released are hosts that the cluster holds and would give up.
	Released []string              `json:"released,omitempty"`
	Rejected []placement.Rejection `json:"rejected"`
}

type planGroup struct {
	Name    string   `json:"name"`
	Active  []string `json:"active"`
	Standby []string `json:"standby"`
}

func newPlanReport(request placement.Request, result placement.Result) planReport {
	report := planReport{
		Cluster: request.Cluster, Feasible: result.Feasible, Message: result.Message,
		Rejected: append([]placement.Rejection{}, result.Rejected...),
	}
	for _, spec := range request.Groups {
		group := planGroup{Name: spec.Name, Active: []string{}, Standby: []string{}}
		for _, a := range result.Assignments {
			switch {
			case a.Group != spec.Name:
			case a.Standby:
				group.Standby = append(group.Standby, a.Host)
			default:
				group.Active = append(group.Active, a.Host)
			}
		}
		report.Groups = append(report.Groups, group)
	}
	for _, held := range request.Held {
		if result.Feasible && !slices.ContainsFunc(result.Assignments, func(a placement.Assignment) bool { return a.Host == held.Host }) {
			report.Released = append(report.Released, held.Host)
		}
	}
	return report
}

func (r planReport) print(out io.Writer, format string) error {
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
		if len(r.Released) > 0 {
			fmt.Fprintf(table, "\nIt would release %s.\n", list(r.Released))
		}
	} else {
		fmt.Fprintln(table, r.Message)
	}
	if len(r.Rejected) > 0 && (!r.Feasible || format == "wide") {
		fmt.Fprint(table, "\nGROUP\tREJECTED\tREASON\n")
		for _, rejection := range r.Rejected {
			fmt.Fprintf(table, "%s\t%s\t%s\n", rejection.Group, rejection.Host, printers.EscapeTerminal(rejection.Reason))
		}
	}
	return table.Flush()
}
