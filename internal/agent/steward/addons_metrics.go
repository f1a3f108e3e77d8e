package steward

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/protocol"
)

// apiService returns the APIService of metrics.k8s.io as Muster would have it, and as it is, or nil.
func (w *addOnWork) apiService(ctx context.Context) (wanted, live *unstructured.Unstructured, err error) {
	objects, err := w.render("metrics-api", addOnValues{})
	if err != nil {
		return nil, nil, err
	}
	if live, err = w.resourceOf(objects[0]).Get(ctx, objects[0].GetName(), metav1.GetOptions{}); err != nil {
		return objects[0], nil, ignoreNotFound(err)
	}
	return objects[0], live, nil
}

func (w *addOnWork) isServedByMuster(apiService *unstructured.Unstructured) bool {
	name, _, _ := unstructured.NestedString(apiService.Object, "spec", "service", "name")
	return name == w.objectName()
}

// ensureMetrics registers the API only once a pod serves it, since an API that does not answer holds up the deletion of namespaces.
func (w *addOnWork) ensureMetrics(ctx context.Context) (protocol.AddOnReport, error) {
	wanted, live, err := w.apiService(ctx)
	if err != nil {
		return protocol.AddOnReport{}, err
	}
	if live != nil && !w.isServedByMuster(live) {
		return protocol.AddOnReport{Reason: protocol.ReasonGivenWay}, w.removeAll(ctx)
	}
	if err := w.applyAll(ctx); err != nil {
		return protocol.AddOnReport{}, err
	}
	report, err := w.judgePods(ctx)
	if report.Reason != api.ReasonReady {
		return report, err
	}
	if live == nil {
		// Helm takes over an object only if it has its own marks on it, and under its own name as the field manager.
		if live, err = w.resourceOf(wanted).Apply(ctx, wanted.GetName(), wanted, metav1.ApplyOptions{FieldManager: "helm"}); err != nil {
			return protocol.AddOnReport{}, writes.Explain(ctx, w.client, "making APIService "+wanted.GetName(), err)
		}
	}
	conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
	for _, condition := range conditions {
		if fields, _ := condition.(map[string]any); fields["type"] == "Available" && fields["status"] == "True" {
			return report, nil
		}
	}
	return protocol.AddOnReport{Reason: api.ReasonProgressing, Message: fmt.Sprintf(
		"the API servers do not reach metrics-server yet. If that lasts, see `kubectl describe apiservice %s`", live.GetName())}, nil
}

func (w *addOnWork) removeAPIService(ctx context.Context) error {
	_, live, err := w.apiService(ctx)
	if live == nil || !w.isServedByMuster(live) {
		return err
	}
	return ignoreNotFound(w.resourceOf(live).Delete(ctx, live.GetName(), metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: new(live.GetResourceVersion())}}))
}
