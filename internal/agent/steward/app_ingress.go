package steward

import (
	"context"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// middlewares is the annotation by which Traefik admits only the site's ranges. Without that middleware it serves the Ingress to nobody.
const middlewares = "traefik.ingress.kubernetes.io/router.middlewares"

// ingressesFor returns one Ingress for each scope that has host names. conflict tells of a name that an earlier App has.
func ingressesFor(node *protocol.Node, app protocol.App) (ingresses []*networkingv1.Ingress, conflict string) {
	for _, scope := range []api.Scope{api.ScopeSite, api.ScopePublic} {
		// An App's name has no dot, so no two Apps share an Ingress.
		ingress := &networkingv1.Ingress{ObjectMeta: appMeta(app, app.Name+"."+string(scope)), Spec: networkingv1.IngressSpec{IngressClassName: new(ingressClass)}}
		if scope == api.ScopeSite {
			ingress.Annotations[middlewares] = "site@file"
		}
		for _, port := range app.Spec.NamedPorts() {
			if port.Scope != scope {
				continue
			}
			if owner := ownerOfHost(node, port.Host); owner != app.Name {
				conflict = fmt.Sprintf("the host name %s leads to App %s. Give one of them another", port.Host, owner)
				continue
			}
			backend := &networkingv1.IngressServiceBackend{Name: app.Name, Port: networkingv1.ServiceBackendPort{Number: port.Port}}
			paths := []networkingv1.HTTPIngressPath{{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{Service: backend}}}
			ingress.Spec.Rules = append(ingress.Spec.Rules, networkingv1.IngressRule{
				Host: port.Host, IngressRuleValue: networkingv1.IngressRuleValue{HTTP: &networkingv1.HTTPIngressRuleValue{Paths: paths}},
			})
		}
		if len(ingress.Spec.Rules) > 0 {
			ingresses = append(ingresses, ingress)
		}
	}
	return ingresses, conflict
}

// ownerOfHost returns the App that came first of those that have a host name.
func ownerOfHost(node *protocol.Node, host string) string {
	for _, app := range node.Steward.Apps {
		if app.Spec != nil && slices.ContainsFunc(app.Spec.NamedPorts(), func(port api.Port) bool { return port.Host == host }) {
			return app.Name
		}
	}
	return ""
}

func hasIngress(live []*networkingv1.Ingress, wanted *networkingv1.Ingress) bool {
	return slices.ContainsFunc(live, func(has *networkingv1.Ingress) bool {
		return has.Name == wanted.Name && (wanted.Annotations[middlewares] == "" || has.Annotations[middlewares] == wanted.Annotations[middlewares]) &&
			equality.Semantic.DeepEqual(has.Spec.Rules, wanted.Spec.Rules) && equality.Semantic.DeepEqual(has.Spec.IngressClassName, wanted.Spec.IngressClassName)
	})
}

// ingressSteps leaves spec.tls to the tenant. What is no longer wanted goes first, so that a name which has left the scope public is closed at once.
func (w *appWriter) ingressSteps(app protocol.App, live []*networkingv1.Ingress) (steps []appStep) {
	var wanted []*networkingv1.Ingress
	if app.Spec != nil {
		wanted, _ = ingressesFor(w.node, app)
	} else if !app.Remove {
		return nil
	}
	client := w.client.NetworkingV1().Ingresses(protocol.AppNamespace)
	for _, has := range live {
		if has.DeletionTimestamp == nil && !slices.ContainsFunc(wanted, func(i *networkingv1.Ingress) bool { return i.Name == has.Name }) {
			steps = append(steps, func(ctx context.Context) error { return removeObject(ctx, "Ingress", client, has) })
		}
	}
	for _, ingress := range wanted {
		if !hasIngress(live, ingress) {
			steps = append(steps, put("Ingress", client, ingress, func(old *networkingv1.Ingress) {
				old.Spec.Rules, old.Spec.IngressClassName = ingress.Spec.Rules, ingress.Spec.IngressClassName
			}))
		}
	}
	return steps
}
