//go:build linux

package linux

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/installer/disks"
	"github.com/muster/muster/internal/installer/system"
	"github.com/muster/muster/internal/machine/inventory"
	"github.com/muster/muster/internal/protocol"
)

// machine is the installer.Machine that this process runs on.
type machine struct {
	log       *slog.Logger
	drivers   *drivers
	neighbors inventory.Listener
	uplink    protocol.Uplink
	// loaded says that the kernel holds the new system's for kexec.
	loaded bool

	mu sync.Mutex
	// replaced has the UUIDs of the partitions on the disks that were written to, in lower case.
	replaced []string
}

func (m *machine) Facts(ctx context.Context) (api.HostFacts, error) {
	if err := m.drivers.settle(ctx); err != nil {
		return api.HostFacts{}, err
	}
	facts, err := inventory.Read("/")
	m.neighbors.Describe(facts.NICs)
	return facts, err
}

// find returns the device that a disk has now.
func (m *machine) find(disk api.Disk) (string, error) {
	all, err := inventory.Disks("/")
	if err != nil {
		return "", err
	}
	return deviceOf(disk, all)
}

func deviceOf(disk api.Disk, all []api.Disk) (string, error) {
	id := disk.ID()
	same := slices.DeleteFunc(slices.Clone(all), func(other api.Disk) bool { return other.ID() != id })
	switch {
	case id == "":
		return "", fmt.Errorf("disk %s has no serial number, WWN or path to tell it from another; give it one, or take it out", disk.Name)
	case len(same) == 0:
		return "", fmt.Errorf("disk %s has gone since the installer listed it; check its cable and its controller", id)
	case len(same) > 1:
		return "", fmt.Errorf("%s and %s both call themselves %s; take one out", same[0].Name, same[1].Name, id)
	case !same[0].IsLocal():
		return "", fmt.Errorf("disk %s is removable or remote, and Muster writes to no such disk", id)
	case same[0].Size.Cmp(disk.Size) != 0:
		return "", fmt.Errorf("disk %s had %d bytes and now has %d, so it may be another; install the host again", id, disk.Size.Value(), same[0].Size.Value())
	}
	return "/dev/" + same[0].Name, nil
}

func (m *machine) Holds(ctx context.Context, disk api.Disk) (string, error) {
	device, err := m.find(disk)
	if err != nil {
		return "", err
	}
	return disks.Holds(ctx, device)
}

func (m *machine) CheckData(ctx context.Context, disk api.Disk, offset int64) error {
	device, err := m.find(disk)
	if err != nil {
		return err
	}
	return disks.CheckData(ctx, device, offset)
}

// findToWrite is find for a disk whose partitions are about to go.
func (m *machine) findToWrite(ctx context.Context, disk api.Disk) (string, error) {
	device, err := m.find(disk)
	if err == nil {
		m.rememberPartitions(ctx, device)
	}
	return device, err
}

func (m *machine) Erase(ctx context.Context, disk api.Disk, progress func(int)) (api.EraseMethod, error) {
	device, err := m.findToWrite(ctx, disk)
	if err != nil {
		return "", err
	}
	return disks.Erase(ctx, device, progress, m.log)
}

func (m *machine) Write(ctx context.Context, disk api.Disk, raw io.Reader, size, dataOffset int64) error {
	device, err := m.findToWrite(ctx, disk)
	if err != nil {
		return err
	}
	return disks.Write(ctx, device, raw, size, dataOffset)
}

func (m *machine) Configure(ctx context.Context, disk api.Disk, order protocol.InstallOrder) error {
	device, err := m.findToWrite(ctx, disk)
	if err != nil {
		return err
	}
	if err := system.Install(ctx, device, system.Host{Order: order, Uplink: m.uplink, Program: self, Log: m.log}); err != nil {
		return err
	}
	if err := m.setBootEntry(ctx, device); err != nil {
		m.log.Warn("the firmware's boot entries are not as they should be; check that it boots from the system's disk", "error", err)
	}
	return nil
}
