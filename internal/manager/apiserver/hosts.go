package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/apiserver/storage"
	"github.com/muster/muster/internal/manager/record"
)

func hosts(steps storage.Display) kind {
	claim := func(h *api.Host) api.HostClaim { return ptr.Deref(h.Status.Claim, api.HostClaim{}) }
	return &resource[*api.Host]{
		version: api.GroupVersion, table: record.Hosts, list: &api.HostList{},
		prepare: prepareHost, guard: withDisplay(steps),
		validate: func(host, old *api.Host) field.ErrorList {
			if old == nil {
				return host.Validate()
			}
			return append(host.ValidateUpdate(old), validateFactLabels(host, old)...)
		},
		selectable: map[string]func(*api.Host) string{
			"spec.unschedulable":   func(h *api.Host) string { return strconv.FormatBool(h.Spec.Unschedulable) },
			"spec.tenant":          func(h *api.Host) string { return h.Spec.Tenant },
			"status.phase":         func(h *api.Host) string { return string(h.Status.Phase) },
			"status.address":       func(h *api.Host) string { return h.Status.Address },
			"status.claim.cluster": func(h *api.Host) string { return claim(h).Cluster },
		},
		columns: []column[*api.Host]{
			nameColumn[*api.Host](),
			{name: "Phase", cell: hostPhase},
			{name: "Connected", cell: func(h *api.Host) string { return string(condition(h.Status.Conditions, api.HostConnected).Status) }},
			{name: "Cluster", cell: func(h *api.Host) string { return claim(h).Cluster }},
			{name: "Group", cell: func(h *api.Host) string {
				if claim(h).Standby {
					return claim(h).Group + ",Standby"
				}
				return strings.TrimSuffix(claim(h).Group+","+string(claim(h).Departure), ",")
			}},
			{name: "Address", cell: func(h *api.Host) string { return cmp.Or(h.Status.Address, h.Spec.Address) }},
			ageColumn[*api.Host](),
			{name: "CPU", wide: true, cell: func(h *api.Host) string { return known(h.Status.Facts.CPU.Value(), 1, "%.0f") }},
			{name: "Memory", wide: true, cell: func(h *api.Host) string { return known(h.Status.Facts.Memory.Value(), 1<<30, "%.1fGi") }},
			{name: "Arch", wide: true, cell: func(h *api.Host) string { return h.Status.Facts.Architecture }},
			{name: "Power", wide: true, cell: func(h *api.Host) string { return string(h.Status.Power) }},
			{name: "Agent", wide: true, cell: func(h *api.Host) string { return h.Status.Facts.AgentVersion }},
			{name: "Volumes", wide: true, cell: func(h *api.Host) string { return known(int64(h.Status.Volumes.Count), 1, "%.0f") }},
			{name: "Reserved", wide: true, cell: func(h *api.Host) string { return h.Spec.Tenant }},
			{name: "Last-Served", wide: true, cell: lastServed},
			{name: "Step", wide: true, cell: func(h *api.Host) string { return ptr.Deref(h.Status.Progress, api.HostProgress{}).Step }},
		},
	}
}

func prepareHost(ctx context.Context, host, old *api.Host) {
	keepFactLabels(ctx, host, old)
	if old == nil {
		host.Status.Phase = api.HostPending
		return
	}
	for _, label := range api.ClaimLabels() {
		if value, held := old.Labels[label]; held && !metav1.HasLabel(host.ObjectMeta, label) {
			metav1.SetMetaDataLabel(&host.ObjectMeta, label, value)
		}
	}
}

func hostPhase(host *api.Host) string {
	phase := string(host.Status.Phase)
	if host.Spec.Unschedulable {
		phase += ",Cordoned"
	}
	if claim := host.Status.Claim; claim != nil && claim.Drain {
		phase += ",Drained"
	}
	if condition(host.Status.Conditions, api.HostChecksPassed).Status == metav1.ConditionFalse {
		phase += ",ChecksFailed"
	}
	if condition(host.Status.Conditions, api.HostInstalled).Reason == api.ReasonInstallFailed {
		phase += ",InstallFailed"
	}
	return phase
}

func lastServed(host *api.Host) string {
	served := ptr.Deref(host.Status.LastServed, api.LastServed{})
	if served.Mixed {
		return strings.TrimPrefix(served.Namespace+",Mixed", ",")
	}
	return served.Namespace
}

// known formats an amount in some unit, or nothing for zero.
func known(amount int64, unit float64, format string) string {
	if amount == 0 {
		return ""
	}
	return fmt.Sprintf(format, float64(amount)/unit)
}
