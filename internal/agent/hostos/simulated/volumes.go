package simulated

import (
	"context"
	"maps"
	"slices"

	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// volume is a PersistentVolume of a simulated cluster. The world's lock guards it, and a host's directories.
type volume struct {
	host      *Host
	claim     string
	discarded bool
	// onRoot is set for one that another provisioner has put on the root file system.
	onRoot bool
}

// AddVolume binds a PersistentVolumeClaim, named as namespace/name, to a new volume on the host. It reports false if the claim exists,
// or if no pod could start there.
func (h *Host) AddVolume(name string) bool {
	h.world.lock()
	defer h.world.unlock()
	if !h.runs("kubelet") || h.unreachable {
		return false
	}
	c, node := h.cluster, h.plan
	if c.volumes[name] != nil || c.removed[node.Claim] {
		return false
	}
	c.volumes[name], h.directories[name] = &volume{host: h, claim: node.Claim}, true
	h.tellDirectories()
	c.notify()
	return true
}

// AddRootVolume is AddVolume for a volume that lies on the root file system.
func (h *Host) AddRootVolume(name string) bool {
	h.world.lock()
	defer h.world.unlock()
	if !h.runs("kubelet") || h.cluster.volumes[name] != nil {
		return false
	}
	h.cluster.volumes[name] = &volume{host: h, claim: h.plan.Claim, onRoot: true}
	h.cluster.notify()
	return true
}

// DeleteVolume deletes a claim of any cluster. Its directory is erased as soon as its host runs.
func (w *World) DeleteVolume(name string) {
	w.lock()
	defer w.unlock()
	for _, c := range w.clusters {
		if v := c.volumes[name]; v != nil {
			v.discarded = true
			v.host.eraseDiscarded()
			c.notify()
		}
	}
}

// Volumes returns the claims whose data is on the host's disk.
func (h *Host) Volumes() []string {
	h.world.lock()
	defer h.world.unlock()
	return slices.Sorted(maps.Keys(h.directories))
}

// KeepVolumes implements hostos.OS. It returns at once, and the host goes on reporting.
func (h *Host) KeepVolumes(_ context.Context, _ kubeconf.Config, report func(count int32)) error {
	h.world.lock()
	defer h.world.unlock()
	h.reportDirectories = report
	h.tellDirectories()
	return nil
}

func (h *Host) eraseDiscarded() {
	if !h.runs("kubelet") {
		return
	}
	c := h.cluster
	for name, v := range c.volumes {
		if v.discarded && v.claim == h.plan.Claim {
			delete(h.directories, name)
			delete(c.volumes, name)
			c.notify()
			h.tellDirectories()
		}
	}
}

func (h *Host) tellDirectories() {
	if h.reportDirectories != nil {
		h.reportDirectories(int32(len(h.directories)))
	}
}

func (c *cluster) census(node *protocol.Node) map[string]protocol.TiedVolumes {
	tied := map[string]protocol.TiedVolumes{}
	for _, name := range slices.Sorted(maps.Keys(c.volumes)) {
		v := c.volumes[name]
		if node.Steward.Inside.Hosts[v.host.name].Claim != v.claim {
			continue
		}
		on := tied[v.claim]
		switch {
		case v.discarded:
			on.Discarded++
		case v.onRoot:
			on.Count, on.Names = on.Count+1, slices.Insert(on.Names, 0, name)
		default:
			on.Count, on.Lasting, on.Names = on.Count+1, on.Lasting+1, append(on.Names, name)
		}
		tied[v.claim] = on
	}
	return tied
}
