package simulated

import (
	"maps"
	"slices"

	"github.com/muster/muster/api"
)

// InstallOrder implements hostos.OS.
func (h *Host) InstallOrder() string {
	h.world.lock()
	defer h.world.unlock()
	return h.installOrder
}

// SetInstallOrder does what an installer does by writing protocol.InstalledFile. No wipe undoes it.
func (h *Host) SetInstallOrder(id string) {
	h.world.lock()
	defer h.world.unlock()
	h.installOrder = id
}

// SetDisks gives the host other disks than the usual one.
func (h *Host) SetDisks(disks []api.Disk) {
	h.world.lock()
	defer h.world.unlock()
	h.ownDisks = disks
}

func (h *Host) blockDevices() []api.Disk {
	h.world.lock()
	defer h.world.unlock()
	if h.ownDisks == nil {
		return disks
	}
	return h.ownDisks
}

// LoseData does what erasing the data partition does to a host that is not running. It returns the volumes that were there.
func (h *Host) LoseData() []string {
	h.world.lock()
	defer h.world.unlock()
	lost := slices.Sorted(maps.Keys(h.directories))
	h.leave()
	h.plan, h.cluster, h.disk, h.upkeep, h.reportEtcdDisk = nil, nil, newDisk(map[string]bool{}), upkeep{}, nil
	return lost
}
