package simulated

import (
	"context"
	"io"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// SetService makes or changes a Service that wants an address of its own, in the host's cluster. It reports false if no API server answers the host.
func (h *Host) SetService(wish protocol.Wish) bool {
	return h.editCluster(func(c *cluster) {
		if i := slices.IndexFunc(c.wishes, func(old protocol.Wish) bool { return old.UID == wish.UID }); i >= 0 {
			c.wishes[i] = wish
		} else {
			c.wishes = append(c.wishes, wish)
		}
	})
}

// DeleteService is SetService's undoing.
func (h *Host) DeleteService(uid string) bool {
	return h.editCluster(func(c *cluster) {
		c.wishes = slices.DeleteFunc(c.wishes, func(wish protocol.Wish) bool { return wish.UID == uid })
	})
}

func (h *Host) editCluster(edit func(*cluster)) bool {
	h.world.lock()
	defer h.world.unlock()
	if h.cluster == nil || h.answers&apiIsReady == 0 {
		return false
	}
	edit(h.cluster)
	h.cluster.notify()
	return true
}

func (c *cluster) observeTraffic(node *protocol.Node, report *protocol.ClusterReport) {
	report.Wishes = &protocol.Wishes{}
	for _, wish := range c.wishes {
		wish.Families = slices.Clone(wish.Families)
		report.Wishes.Services = append(report.Wishes.Services, wish)
	}
	for said, order := range map[*protocol.AddOnReport]protocol.AddOn{&report.Metrics: node.Steward.AddOns.Metrics, &report.Ingress: node.Steward.AddOns.Ingress} {
		if order.Program != "" {
			*said = protocol.AddOnReport{Program: order.Program, Reason: api.ReasonRefused, Message: "simulated hosts run no pods. Use a lab without --simulate"}
		}
	}
}

// RemoveAnnouncer implements hostos.OS.
func (h *Host) RemoveAnnouncer(string) error { return nil }

// Sessions implements hostos.OS. Every router that may be dialled answers.
func (h *Host) Sessions(_ context.Context, routers []protocol.Router) (sessions []api.BGPSession, _ error) {
	for _, router := range routers {
		sessions = append(sessions, api.BGPSession{Peer: router.Address.String(), Established: router.Obstacle == "", Cause: router.Obstacle})
	}
	return sessions, nil
}

// KeepAddOns implements hostos.OS.
func (h *Host) KeepAddOns([]protocol.AddOnFile, func(string, io.Writer) error) error { return nil }
