package claim

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/departure"
	"github.com/muster/muster/internal/manager/effective"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manifest"
	"github.com/muster/muster/internal/placement"
)

// PlanHandler makes clusters' claims on a draft of the store, and says how each came out.
func PlanHandler(records *store.Store) http.Handler {
	return route.JSON((&planner{records: records, shares: map[string]*planShare{}}).serve)
}

type planner struct {
	records *store.Store

	mu     sync.Mutex
	shares map[string]*planShare
}

// planShare lets a tenant plan one cluster at a time, within its budget.
type planShare struct {
	// ready holds, while nobody plans, the time at which the next may begin.
	ready  chan time.Time
	budget budget
}

func (s *planner) serve(r *http.Request, request api.PlanRequest) ([]api.Plan, error) {
	ctx, caller := r.Context(), auth.CallerOf(r.Context())
	if err := checkPlanRequest(s.records.Snapshot(), caller, request); err != nil {
		return nil, err
	}
	var draft *store.Tx
	plans := []api.Plan{}
	for _, cluster := range request.Clusters {
		done, err := s.awaitShare(ctx, caller, cluster.Namespace)
		if err != nil {
			return nil, err
		}
		var plan api.Plan
		if draft == nil {
			draft, err = s.records.Draft(ctx)
		}
		if err == nil {
			plan, draft, err = planOn(draft, cluster, caller.Role == api.RoleAdmin)
		}
		if done(); err != nil {
			return nil, err
		}
		plans = append(plans, plan)
	}
	return plans, nil
}

func checkPlanRequest(view store.View, caller *auth.Caller, request api.PlanRequest) error {
	if len(request.Clusters) > api.MaxPlannedClusters {
		return route.Errorf(http.StatusRequestEntityTooLarge, "the request has %d clusters, and the most is %d; plan fewer at a time", len(request.Clusters), api.MaxPlannedClusters)
	}
	for _, cluster := range request.Clusters {
		if cluster == nil {
			return route.Errorf(http.StatusBadRequest, "the request has null for a cluster; leave that out")
		}
		if caller.Role != api.RoleAdmin && (caller.Role != api.RoleTenant || !caller.Owns(cluster.Namespace)) {
			return route.Errorf(http.StatusForbidden, "only administrators and its own tenant may plan for namespace %.63q; choose yours with --namespace", cluster.Namespace)
		}
		cluster.Status.EffectiveSpec = nil
		if errs := append(cluster.Validate(), manifest.KubeletFaults(cluster)...); len(errs) > 0 {
			return route.Errorf(http.StatusBadRequest, "cluster %.63q is invalid: %.1000v", cluster.Name, errs[0])
		}
		if tenant := record.Tenants.Get(view, cluster.Namespace); cluster.Spec.Template != "" && !record.MayUseTemplate(tenant, cluster.Spec.Template) {
			return route.Errorf(http.StatusForbidden, "tenant %s may not use template %q; `muster get clustertemplates` lists those that it may", tenant.Name, cluster.Spec.Template)
		}
	}
	return nil
}

func (s *planner) awaitShare(ctx context.Context, caller *auth.Caller, namespace string) (done func(), err error) {
	if caller.Role == api.RoleAdmin {
		return func() {}, ctx.Err()
	}
	s.mu.Lock()
	share := s.shares[namespace]
	if share == nil {
		share = &planShare{ready: make(chan time.Time, 1), budget: newBudget()}
		share.ready <- time.Time{}
		s.shares[namespace] = share
	}
	s.mu.Unlock()
	var ready time.Time
	select {
	case ready = <-share.ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case <-time.After(time.Until(ready)):
	case <-ctx.Done():
		share.ready <- ready
		return nil, ctx.Err()
	}
	began := time.Now()
	return func() { share.ready <- share.budget.spend(time.Now(), time.Since(began)) }, nil
}

// planOn returns, with the plan, the draft that the next cluster is planned on.
func planOn(before *store.Tx, wanted *api.Cluster, explain bool) (api.Plan, *store.Tx, error) {
	tx, key := before.Fork(), store.KeyOf(wanted)
	cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: wanted.Namespace, Name: wanted.Name, UID: uuid.NewUUID()}}
	old := record.Clusters.Get(tx, key)
	if old != nil && old.DeletionTimestamp == nil {
		cluster = old.DeepCopy()
	} else {
		old = nil
	}
	cluster.Spec, cluster.Labels, cluster.Status.NeedsTenant = wanted.Spec, wanted.Labels, false
	cluster.EditPin().Zeros = wanted.EditPin().Zeros
	if effective.Resolve(tx, cluster, old); cluster.AwaitsTemplate() {
		return api.Plan{}, nil, route.Errorf(http.StatusConflict, "cluster %q names template %q, which is missing or has no revision yet. Apply that first", cluster.Name, cluster.Spec.Template)
	}
	if errs := append(cluster.Validate(), manifest.KubeletFaults(cluster)...); len(errs) > 0 {
		return api.Plan{}, nil, route.Errorf(http.StatusBadRequest, "cluster %.63q is invalid: %.1000v", cluster.Name, errs[0])
	}
	cluster.Generation++
	if err := record.Clusters.Put(tx, cluster); err != nil {
		return api.Plan{}, nil, err
	}
	p := newProposal(tx, cluster, freeIn(tx))
	var leaving []record.Claim
	var data []api.PlanData
	if p.held != nil {
		leaving = departure.Foresee(tx, cluster, p.held)
	}
	for _, claim := range leaving {
		if volumes := record.VolumesOf(tx, p.held, claim); volumes.Any() {
			data = append(data, api.PlanData{Host: claim.Host, Volumes: volumes, Erased: record.MayErase(tx, p.held, claim)})
		}
	}
	p.explain = explain
	if record.Held(tx, cluster) {
		p.setRefusal(api.ReasonPaused, fmt.Sprintf("cluster %q gets nothing until the site's restore is settled. Have an administrator run `muster restore review`.", cluster.Name))
	} else if p.forSpec(tx); p.refusal == nil {
		if err := p.commit(tx); !p.refusedBy(err) && err != nil {
			return api.Plan{}, nil, err
		}
	}
	if p.refusal != nil {
		tx, p.placed.Feasible, p.placed.Message = before, false, p.refusal.Message
		p.placed.Assignments = slices.DeleteFunc(departure.Contenders(before, p.held), func(a placement.Assignment) bool {
			return slices.ContainsFunc(leaving, func(c record.Claim) bool { return c.Host == a.Host })
		})
	}
	plan := p.placed.Plan(key, cluster.InEffect().Groups())
	plan.Released, plan.Data = departure.Names(leaving), data
	return plan, tx, nil
}
