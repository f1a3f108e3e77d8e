package tenancy

import (
	"net/http"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

func (o *Offboarder) describe(e estate) api.Offboarding {
	state := api.Offboarding{Holds: e.holdings(o.Groups[e.namespace]), Notes: e.notes()}
	if order := record.OffboardingOf(e.view, e.namespace); order != nil {
		state.Running, state.WaitsFor = true, e.waitsFor(*order)
	}
	return state
}

// read returns the namespace that a request names, as it is at the store's head.
func (o *Offboarder) read(r *http.Request) (estate, error) {
	namespace := r.PathValue("namespace")
	if problems := apivalidation.ValidateNamespaceName(namespace, false); len(problems) > 0 {
		return estate{}, route.Errorf(http.StatusBadRequest, "%.80q cannot be a namespace: %s", namespace, problems[0])
	}
	view, err := o.Store.Sync(r.Context())
	return estate{view, namespace}, err
}

func (o *Offboarder) Status(r *http.Request, _ route.None) (api.Offboarding, error) {
	e, err := o.read(r)
	if err != nil {
		return api.Offboarding{}, err
	}
	return o.describe(e), nil
}

// Order may be repeated, and may then give up more. One that is refused changes nothing.
func (o *Offboarder) Order(r *http.Request, request api.OffboardRequest) (none api.Offboarding, err error) {
	e, err := o.read(r)
	if err != nil {
		return none, err
	}
	state, order := o.describe(e), record.Offboarding{
		ObjectMeta:   metav1.ObjectMeta{Name: e.namespace},
		EraseVolumes: request.EraseVolumes, EraseSnapshots: request.EraseSnapshots, IgnoreProtection: request.IgnoreProtection,
	}
	if !state.Running && len(state.Holds) == 0 {
		return none, route.Errorf(http.StatusNotFound, "namespace %q has no Tenant and holds nothing.%s `muster get namespaces` lists those that there are",
			e.namespace, record.SuggestTenant(e.view, e.namespace))
	}
	refuse := func(why string) error {
		return route.Errorf(http.StatusConflict, "namespace %q is not offboarded: %s", e.namespace, why)
	}
	if request.DryRun {
		route.SetSubject(r.Context(), "dry run")
		if obstacle := e.obstacle(); obstacle != "" {
			return none, refuse(obstacle)
		}
		state.Missing, _ = e.missing(order.With(record.OffboardingOf(e.view, e.namespace)))
		return state, nil
	}
	state.Running = true
	return state, o.Store.Update(r.Context(), func(tx *store.Tx) error {
		now := estate{tx, e.namespace}
		if obstacle := now.obstacle(); obstacle != "" {
			return refuse(obstacle)
		}
		if names, remedy := now.missing(order.With(record.OffboardingOf(tx, e.namespace))); len(names) > 0 {
			return refuse(remedy)
		}
		if err := o.retireGroups(tx, now); err != nil {
			return err
		}
		return record.BeginOffboarding(tx, order)
	})
}
