// Package jumphost answers the jump hosts. They run on tenants' hosts, where the tenant may be root,
// so nothing that they claim is believed, and nothing about a BMC is told to them.
package jumphost

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/controller/power"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/quorum"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// rebootWait is below the time for which an agent waits for an answer.
const rebootWait = 45 * time.Second

var fingerprint = regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`)

// Routes serve protocol.JumpHostsPath and protocol.JumpRebootPath.
type Routes struct {
	Store *store.Store
	Site  *auth.Site
	Log   *slog.Logger
}

// served returns the cluster whose jump host runs on a host.
func served(view store.View, host string) (*api.Cluster, *record.Allocation, error) {
	if allocation, _ := record.HolderOf(view, host); allocation != nil {
		cluster, front := record.ClusterOf(view, allocation), protocol.Front{Candidates: plan.Candidates(allocation)}
		if cluster != nil && cluster.InEffect().JumpHost != nil && front.IsCandidate(host) {
			return cluster, allocation, nil
		}
	}
	return nil, nil, route.Errorf(http.StatusForbidden, "host %q is not the jump host of any cluster", host)
}

func (j *Routes) Hosts(r *http.Request, _ route.None) ([]protocol.ClusterHost, error) {
	caller, err := j.Site.Agent(r)
	if err != nil {
		return nil, err
	}
	view := j.Store.Snapshot()
	_, allocation, err := served(view, caller.Name)
	if err != nil {
		return nil, err
	}
	var hosts []protocol.ClusterHost
	for _, claim := range allocation.Claims {
		if host := record.Hosts.Get(view, claim.Host); host != nil && !claim.IsWiping() {
			hosts = append(hosts, protocol.ClusterHost{
				Name: claim.Host, Group: claim.Group, Address: claim.Addresses[0].Addr(), State: stateOf(claim, host), Power: host.Status.Power,
			})
		}
	}
	return hosts, nil
}

func stateOf(claim record.Claim, host *api.Host) string {
	switch {
	case !meta.IsStatusConditionTrue(host.Status.Conditions, api.HostConnected):
		return "Disconnected"
	case claim.IsStandby():
		return "Standby"
	case !claim.IsStaying():
		return "Leaving"
	}
	return "Connected"
}

func (j *Routes) Reboot(r *http.Request, request protocol.Reboot) (protocol.Rebooted, error) {
	caller, err := j.Site.Agent(r)
	if err != nil {
		return protocol.Rebooted{}, err
	}
	if err := j.Store.Update(r.Context(), func(tx *store.Tx) error { return admit(tx, caller.Name, request) }); err != nil {
		return protocol.Rebooted{}, err
	}
	// The caller may be the very host that is switched off.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), rebootWait)
	defer cancel()
	if _, err = power.Do(ctx, j.Store, request.Host, api.PowerRequest{Action: api.PowerActionCycle, Force: request.Force}); err == nil || ctx.Err() != nil {
		return protocol.Rebooted{Pending: err != nil}, nil
	}
	// Another order may have come since admit.
	if err := keepsQuorum(j.Store.Snapshot(), request); err != nil {
		return protocol.Rebooted{}, err
	}
	j.Log.Warn("a reboot from a jump host failed", "host", request.Host, "cause", err)
	// A status below 500 keeps the caller from ordering it again at another manager.
	return protocol.Rebooted{}, route.Errorf(http.StatusConflict,
		"host %q was not rebooted: its BMC did not carry out the order. An administrator can see why with `muster describe host %[1]s`", request.Host)
}

func keepsQuorum(view store.View, request protocol.Reboot) error {
	if request.Force {
		return nil
	}
	return quorum.Check(view, api.OutageCycle, request.Host)
}

// admit decides on a reboot, and records it.
func admit(tx *store.Tx, caller string, request protocol.Reboot) error {
	cluster, allocation, err := served(tx, caller)
	if err != nil {
		return err
	}
	host, claim := record.Hosts.Get(tx, request.Host), allocation.ClaimOn(request.Host)
	switch {
	case !fingerprint.MatchString(request.Key):
		return route.Errorf(http.StatusBadRequest, "the key must be an SSH key's SHA256 fingerprint")
	case host == nil || claim == nil || claim.IsWiping():
		return route.Errorf(http.StatusNotFound, "cluster %q has no host %.80q; `host list` shows those that it has", cluster.Name, request.Host)
	case record.Held(tx, cluster):
		return route.Errorf(http.StatusConflict, "cluster %q is held after a restore of the site; log in with `ssh -J` and reboot the host from there", cluster.Name)
	case host.Spec.BMC == nil:
		return route.Errorf(http.StatusConflict, "host %q has no BMC; log in with `ssh -J` and reboot it from there", host.Name)
	}
	if err := keepsQuorum(tx, request); err != nil {
		return err
	}
	return record.AddEvent(tx, "Cluster", cluster, record.Event{
		Reason: "RebootOrdered", Message: fmt.Sprintf("Key %s ordered a reboot of %s, at the jump host on %s", request.Key, host.Name, caller),
	})
}
