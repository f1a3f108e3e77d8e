package console

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/diagnosis"
)

type hostView struct {
	diagnosis.Diagnosis
	Name    string            `json:"name"`
	Labels  map[string]string `json:"labels,omitempty"`
	Address string            `json:"address,omitempty"`
	Cluster string            `json:"cluster,omitempty"`
	Group   string            `json:"group,omitempty"`
	Standby bool              `json:"standby,omitempty"`
	// Percent is of the installer's step, if that has one.
	Percent int `json:"percent,omitempty"`
	// Machine is the hardware in one line, for a host that is not yet installed.
	Machine string `json:"machine,omitempty"`
	// Data completes a sentence that begins with the host's name.
	Data       string           `json:"data,omitempty"`
	Reserved   string           `json:"reserved,omitempty"`
	Served     string           `json:"served,omitempty"`
	BGP        []api.BGPSession `json:"bgp,omitempty"`
	Facts      []fact           `json:"facts"`
	Hardware   []fact           `json:"hardware"`
	Conditions []conditionView  `json:"conditions"`
}

var percent = regexp.MustCompile(`, (\d{1,3})%`)

func (v viewer) host(host *api.Host) hostView {
	status, machine := host.Status, host.Status.Facts
	view := hostView{
		Name: host.Name, Labels: host.Labels, Address: cmp.Or(status.Address, host.Spec.Address),
		Reserved: host.Spec.Tenant, BGP: status.BGP, Hardware: hardwareOf(machine),
	}
	var blocks []string
	if claim := status.Claim; claim != nil {
		view.Cluster, view.Group, view.Standby, blocks = claim.Cluster, claim.Group, claim.Standby, claim.PodCIDRs
	}
	namespace, _, _ := strings.Cut(view.Cluster, "/")
	view.Diagnosis, view.Conditions = v.Fit(diagnosis.OfHost(host), namespace), v.conditions(status.Conditions, namespace)
	switch view.State {
	case diagnosis.Discovered, diagnosis.Installing, diagnosis.Erasing:
		view.Machine = joined(machine.Vendor, machine.Model, sizeOf(machine))
		if found := percent.FindStringSubmatch(view.Cause); found != nil {
			view.Percent, _ = strconv.Atoi(found[1])
		}
	}
	if status.Volumes.Any() {
		view.Data = v.Message(status.Volumes.Describe(), namespace)
	}
	if served := status.LastServed; served != nil {
		if view.Served = served.Namespace; served.Mixed {
			view.Served = "several tenants"
		}
	}
	phase := string(status.Phase)
	if host.Spec.Unschedulable {
		phase += ", cordoned"
	}
	var installed, erased []string
	if os := status.OS; os != nil {
		installed = []string{os.Image + " on " + os.Disk, os.Time.UTC().Format(minutes)}
	}
	if last := status.LastErase; last != nil {
		erased = []string{last.Time.UTC().Format(minutes)}
		for _, disk := range last.Disks {
			erased = append(erased, disk.Serial+" by "+string(disk.Method))
		}
	}
	view.Facts = known(
		about("Phase", phase), about("Address", view.Address), about("Pod block", blocks...), about("Power", string(status.Power)),
		about("Size", sizeOf(machine)), about("System", machine.OS, machine.Kernel), about("Agent", machine.AgentVersion),
		about("Reserved for", view.Reserved), about("Last served", view.Served), about("Installed", installed...), about("Erased", erased...),
	)
	return view
}

const minutes = time.DateOnly + " 15:04 MST"

func sizeOf(machine api.HostFacts) string {
	if machine.CPU.IsZero() {
		return ""
	}
	return fmt.Sprintf("%d CPUs, %s, %s", machine.CPU.Value(), gibibytes(machine.Memory), machine.Architecture)
}

func hardwareOf(machine api.HostFacts) []fact {
	var disks, cards, accelerators []string
	for _, disk := range machine.Disks {
		disks = append(disks, joined(disk.Name, gibibytes(disk.Size), disk.Model, disk.Serial))
	}
	for _, nic := range machine.NICs {
		speed, port := "", ""
		if nic.SpeedMbps > 0 {
			speed = fmt.Sprintf("%g Gbit/s", float64(nic.SpeedMbps)/1000)
		}
		if nic.Neighbor != nil {
			port = "to " + nic.Neighbor.System + " " + nic.Neighbor.Port
		}
		cards = append(cards, joined(nic.Name, nic.MAC, speed, port))
	}
	for _, card := range machine.Accelerators {
		accelerators = append(accelerators, fmt.Sprintf("%d × %s %s", card.Count, card.Vendor, card.Model))
	}
	return known(about("Model", joined(machine.Vendor, machine.Model)), about("Serial", machine.Serial),
		about("Disks", disks...), about("Network", cards...), about("Accelerators", accelerators...))
}

func gibibytes(size resource.Quantity) string {
	return fmt.Sprintf("%.0f GiB", float64(size.Value())/(1<<30))
}

func joined(parts ...string) string { return strings.Join(about("", parts...).Values, " · ") }
