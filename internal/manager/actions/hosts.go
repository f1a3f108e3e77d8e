package actions

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

const (
	callTimeout     = 30 * time.Second
	defaultLogLines = 100
)

func (a *Actions) call(r *http.Request, call protocol.Call) (*protocol.Reply, error) {
	ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
	defer cancel()
	host := r.PathValue("name")
	if err := a.mayLookInto(ctx, host); err != nil {
		return nil, err
	}
	reply, err := a.Fleet.Call(ctx, host, call)
	// The host may have gone to another tenant meanwhile.
	return reply, cmp.Or(a.mayLookInto(r.Context(), host), err)
}

func (a *Actions) mayLookInto(ctx context.Context, host string) error {
	caller := auth.CallerOf(ctx)
	if caller.Role == api.RoleAdmin {
		return nil
	}
	view, err := a.Store.Sync(ctx)
	if err != nil {
		return err
	}
	return caller.MayUse(view, host)
}

func (a *Actions) HostChecks(r *http.Request, _ route.None) ([]api.HostCheck, error) {
	reply, err := a.call(r, protocol.Call{Checks: true})
	if err != nil {
		return nil, err
	}
	return append(reply.Checks, clockCheck(reply.Skew)), nil
}

func clockCheck(skew time.Duration) api.HostCheck {
	if problem := protocol.ClockProblem(skew); problem != "" {
		return api.HostCheck{Name: "clock-drift", Severity: api.CheckWarning, Found: problem, Fix: "synchronise both machines, for instance with chrony"}
	}
	return api.HostCheck{Name: "clock-drift", Severity: api.CheckPassed, Found: "within a minute of the manager's clock"}
}

func (a *Actions) HostLogs(r *http.Request, _ route.None) (string, error) {
	lines, err := strconv.Atoi(r.URL.Query().Get("lines"))
	if err != nil || lines <= 0 {
		lines = defaultLogLines
	}
	reply, err := a.call(r, protocol.Call{Logs: &protocol.LogsCall{Program: r.PathValue("program"), Lines: lines}})
	if err != nil {
		return "", err
	}
	return reply.Logs, nil
}

// Forget takes the operator's word, in place of a confirmed wipe, that a host uses nothing any more.
func (a *Actions) Forget(r *http.Request, _ route.None) (route.None, error) {
	name := r.PathValue("name")
	return route.None{}, a.Store.Update(r.Context(), func(tx *store.Tx) error {
		host := record.Hosts.Get(tx, name)
		if host == nil {
			return route.Errorf(http.StatusNotFound, "there is no host %q; `muster get hosts` lists them", name)
		}
		if allocation, claim := record.HolderOf(tx, name); claim != nil {
			if err := mayForget(host, allocation, *claim); err != nil {
				return err
			}
			if err := record.WriteOff(tx, allocation, name); err != nil {
				return err
			}
		}
		record.Hosts.Delete(tx, name)
		record.ForgetMachine(tx, name)
		return nil
	})
}

func mayForget(host *api.Host, allocation *record.Allocation, claim record.Claim) error {
	switch {
	case claim.IsWiping():
		return nil
	case record.IsConnected(host):
		return route.Errorf(http.StatusConflict, "host %q is alive and in cluster %s. Run `muster host replace %[1]s` or shrink its group, so that it is wiped", host.Name, allocation.Cluster)
	case claim.IsControlPlane() && claim.EtcdPhase() != lifecycle.EtcdWaiting:
		return route.Errorf(http.StatusConflict, "host %q is an etcd member of cluster %s. Run `muster host replace %[1]s` first, and forget it once it is Quarantined", host.Name, allocation.Cluster)
	}
	return nil
}
