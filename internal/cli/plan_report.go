package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/placement"
)

// planReport is what plan prints for one cluster. Its lists are never null.
type planReport struct {
	Cluster  string `json:"cluster"`
	Feasible bool   `json:"feasible"`
	// Undecided means that the caller cannot see whether the cluster fits.
	Undecided bool        `json:"undecided,omitempty"`
	Message   string      `json:"message,omitempty"`
	Groups    []planGroup `json:"groups"`
	// Released are hosts that the cluster holds and would give up.
	Released []string `json:"released,omitempty"`
	// Data has those of them that hold data.
	Data     []planData            `json:"data,omitempty"`
	Rejected []placement.Rejection `json:"rejected"`
}

type planData struct {
	Host    string          `json:"host"`
	Volumes api.HostVolumes `json:"volumes"`
	// Erased is false for a host that would stay until its data is given up.
	Erased bool `json:"erased"`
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
	return report
}

// addDepartures lists the hosts that would go once the cluster fits. A node that becomes a standby goes too, since it is wiped first.
func (r *planReport) addDepartures(request placement.Request, result placement.Result, erases bool) {
	for _, held := range request.Held {
		if slices.ContainsFunc(result.Assignments, func(a placement.Assignment) bool { return a.Host == held.Host && (!a.Standby || held.Standby) }) {
			continue
		}
		r.Released = append(r.Released, held.Host)
		host := request.Hosts[slices.IndexFunc(request.Hosts, func(h *api.Host) bool { return h.Name == held.Host })]
		if host.Status.Volumes.Any() {
			r.Data = append(r.Data, planData{Host: held.Host, Volumes: host.Status.Volumes, Erased: erases})
		}
	}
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
