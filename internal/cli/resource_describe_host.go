package cli

import (
	"cmp"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/api"
)

// hardwareLists are the facts that describeHardware prints as tables.
var hardwareLists = []string{"disks", "nics", "accelerators"}

func describeHardware(out io.Writer, object *unstructured.Unstructured) error {
	if object.GetKind() != "Host" {
		return nil
	}
	var host api.Host
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &host); err != nil {
		return err
	}
	facts := host.Status.Facts
	if len(facts.Disks) > 0 {
		section(out, "Disks", []string{"NAME", "SIZE", "TYPE", "MODEL", "SERIAL", "WWN", "NOTE"}, facts.Disks, func(d api.Disk) []string {
			kind := "ssd"
			if d.Rotational {
				kind = "hdd"
			}
			return []string{d.Name, inUnits(d.Size.Value(), 1<<30, "%.1fGi"), kind, d.Model, d.Serial, d.WWN, diskNote(d, host.Status.OS)}
		})
	}
	if len(facts.NICs) > 0 {
		section(out, "Network cards", []string{"NAME", "MAC", "SPEED", "SWITCH", "PORT"}, facts.NICs, func(n api.NIC) []string {
			neighbor := cmp.Or(n.Neighbor, &api.Neighbor{})
			return []string{n.Name, n.MAC, inUnits(int64(n.SpeedMbps), 1000, "%g Gbit/s"), neighbor.System, neighbor.Port}
		})
	}
	if len(facts.Accelerators) > 0 {
		section(out, "Accelerators", []string{"VENDOR", "MODEL", "COUNT"}, facts.Accelerators, func(a api.Accelerator) []string {
			return []string{a.Vendor, a.Model, fmt.Sprint(a.Count)}
		})
	}
	return nil
}

func diskNote(disk api.Disk, installed *api.InstalledOS) string {
	switch {
	case disk.Remote:
		return "remote; never erased"
	case disk.Removable:
		return "removable; never erased"
	case installed != nil && installed.Disk == disk.ID():
		return "system"
	}
	return ""
}

func inUnits(amount int64, unit float64, format string) string {
	if amount == 0 {
		return ""
	}
	return fmt.Sprintf(format, float64(amount)/unit)
}
