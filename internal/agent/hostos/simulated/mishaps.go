package simulated

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// SetAddresses gives the machine other addresses. No host reaches it while its plan names the old ones.
func (h *Host) SetAddresses(addresses ...netip.Prefix) {
	h.world.lock()
	defer h.world.unlock()
	if h.addresses = addresses; h.cluster != nil {
		h.cluster.refresh()
	}
}

func (h *Host) isWherePlanned() bool {
	planned := h.plan.Self.Addresses
	return len(planned) == 0 || len(h.addresses) == 0 || slices.Contains(h.addresses, planned[0])
}

// LoseEtcdData erases the data of the member that the host's plan names, and reports whether there was any. The host must be off.
func (h *Host) LoseEtcdData() bool {
	h.world.lock()
	defer h.world.unlock()
	if h.plan == nil || h.plan.ControlPlane == nil || h.plan.ControlPlane.Etcd.Off {
		return false
	}
	path := kubeconf.Host{Dir: dir}.EtcdData(h.plan.ControlPlane.Etcd.Data)
	_, had := h.files[path]
	delete(h.files, path)
	return had
}

// LoseFiles erases all that claims have left on the machine's disk. The host must be off.
func (h *Host) LoseFiles() {
	h.world.lock()
	defer h.world.unlock()
	h.disk, h.signed = newDisk(map[string]bool{}), ""
}

// HasEtcdLog implements hostos.OS.
func (h *Host) HasEtcdLog(dir string) bool { return h.Exists(dir) }

// EtcdHasServed implements hostos.OS.
func (h *Host) EtcdHasServed(_ context.Context, config kubeconf.Config) (bool, error) {
	h.world.lock()
	defer h.world.unlock()
	reached, etcd := h.cluster.seenFrom(h), &h.cluster.etcd
	if !slices.ContainsFunc(etcd.voters(), func(host string) bool { return reached.runs(host, "etcd") }) {
		return false, errors.New("it has no data, and no other member answers")
	}
	return etcd.served[config.Node.Self.Name], nil
}

// SetEtcdDisk has the host report a shortage, or with nil none. A member whose disk is full does not run.
func (h *Host) SetEtcdDisk(short *protocol.EtcdDisk) {
	h.world.lock()
	if h.etcdDisk = short; h.reportEtcdDisk != nil {
		h.reportEtcdDisk(short)
	}
	h.tell(false)
	h.world.unlock()
	if short != nil && short.Full {
		h.Crash("etcd")
	}
}

// WatchEtcdDisk implements hostos.OS. It returns at once, and the host goes on reporting.
func (h *Host) WatchEtcdDisk(_ context.Context, _ string, report func(*protocol.EtcdDisk)) error {
	h.world.lock()
	defer h.world.unlock()
	h.reportEtcdDisk = report
	report(h.etcdDisk)
	return nil
}

// FillEtcd raises the alarm NOSPACE in the host's cluster. Until every member runs with a quota of its own, no API server starts.
func (h *Host) FillEtcd() { h.raise(func(e *etcd) { e.full = true }) }

// CorruptEtcd raises the alarm CORRUPT for the host's member. The cluster serves nothing until that has left.
func (h *Host) CorruptEtcd() { h.raise(func(e *etcd) { e.corrupt = h.plan.Self.Name }) }

func (h *Host) raise(alarm func(*etcd)) {
	h.world.lock()
	defer h.world.unlock()
	alarm(&h.cluster.etcd)
	h.cluster.refresh()
}

func (h *Host) hasLargerQuota() bool {
	return slices.ContainsFunc(h.programs["etcd"].Render().Args, func(arg string) bool { return strings.HasPrefix(arg, "--quota-backend-bytes=") })
}

// refusalOf returns why a program exits as soon as it is started, or "".
func (h *Host) refusalOf(program string) string {
	switch {
	case h.fault != "":
		return h.fault
	case program == "etcd" && h.etcdDisk != nil && h.etcdDisk.Full:
		return "no space left on device"
	case program == "kube-apiserver" && !h.runs(program) && h.cluster.etcd.full:
		return "database space exceeded"
	}
	return ""
}
