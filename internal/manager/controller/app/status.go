package app

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/text"
)

// nextApp returns an App as it should be stored, or nil if it should go.
func (s *survey) nextApp(old *api.App) *api.App {
	app := old.DeepCopy()
	if app.DeletionTimestamp != nil || s.isOrphan(app) {
		if record.AwaitsLastSnapshot(s.view, s.cluster) && record.GoesWith(app, s.cluster) {
			say(api.ReasonDeleting, "it goes once cluster %q has taken its last snapshot", s.cluster.Name).set(app)
			return app
		}
		return s.release(app)
	}
	if s.cluster != nil && s.cluster.DeletionTimestamp == nil {
		app.Status.ClusterUID = s.cluster.UID
	}
	// Without a report, what was known stands: a steward that is away has not stopped any pod.
	if report, ok := s.reports[string(app.UID)]; ok {
		app.Status.ReadyReplicas = report.ReadyReplicas
	}
	app.Status.Endpoints = s.endpoints(old)
	settled := meta.FindStatusCondition(old.Status.Conditions, api.AppReady)
	wasForwarded := settled != nil && settled.Status == metav1.ConditionTrue && settled.ObservedGeneration == app.Generation
	s.judge(app, wasForwarded).set(app)
	return app
}

// release lets a deleted App go once its objects have. It waits for no cluster that is out of reach:
// the order to remove stays in the Publication until a steward confirms it.
func (s *survey) release(app *api.App) *api.App {
	state := verdict{reason: api.ReasonDeleting, message: "removing its objects from the cluster"}
	if _, given := s.orders[string(app.UID)]; given && s.hasSteward() && s.report.Serving {
		if report := s.reports[string(app.UID)]; report.Reason == api.ReasonRefused {
			state.message = report.Message
		}
	} else {
		app.Finalizers = slices.DeleteFunc(app.Finalizers, func(f string) bool { return f == api.FinalizerRemove })
		state.message = "waiting for the finalizers " + text.List(app.Finalizers) + " to be removed"
	}
	if len(app.Finalizers) == 0 {
		return nil
	}
	if app.DeletionTimestamp == nil {
		app.DeletionTimestamp = new(metav1.Now())
	}
	app.Status.Endpoints, app.Status.ReadyReplicas = nil, 0
	state.set(app)
	return app
}

func (s *survey) hasSteward() bool {
	return record.IsConnected(record.Hosts.Get(s.view, s.allocation.Steward))
}

// endpoints lists, for each port, its addresses in its own scope and in every narrower one.
func (s *survey) endpoints(app *api.App) []api.AppEndpoint {
	if _, given := s.orders[string(app.UID)]; !given {
		return nil
	}
	services := s.serviceAddresses(app)
	var endpoints []api.AppEndpoint
	for _, port := range app.Spec.Ports(api.ScopePod) {
		add := func(scope api.Scope, number int32, addresses ...string) {
			if !port.Scope.Reaches(scope) {
				return
			}
			for _, address := range addresses {
				endpoints = append(endpoints, api.AppEndpoint{Scope: scope, Address: address, Port: number, ContainerPort: port.Port, Protocol: port.Protocol})
			}
		}
		add(api.ScopePod, port.Port, "127.0.0.1")
		add(api.ScopeCluster, port.Port, services...)
		if front, ok := s.published(app, port); ok {
			add(api.ScopeSite, int32(front.Number), s.cluster.Status.Addresses...)
			add(api.ScopePublic, int32(front.Number), s.cluster.Status.Addresses...)
		}
		for _, address := range s.cluster.Status.IngressAddresses {
			if port.Host != "" {
				endpoints = append(endpoints, api.AppEndpoint{Scope: port.Scope, Address: address, Host: port.Host, Port: 80, ContainerPort: port.Port, Protocol: port.Protocol})
			}
		}
	}
	return endpoints
}

func (s *survey) serviceAddresses(app *api.App) []string {
	var addresses []string
	if report, ok := s.reports[string(app.UID)]; ok {
		for _, address := range report.Addresses {
			addresses = append(addresses, address.String())
		}
		return addresses
	}
	for _, known := range app.Status.Endpoints {
		if known.Scope == api.ScopeCluster && !slices.Contains(addresses, known.Address) {
			addresses = append(addresses, known.Address)
		}
	}
	return addresses
}
