package apiserver

import (
	"context"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/muster/muster/api"
)

// appScale is the subresource scale. A write to it is a write to the App, and passes all of that one's checks.
type appScale struct{ apps *endpoint }

func (appScale) New() runtime.Object { return &autoscalingv1.Scale{} }
func (appScale) Destroy()            {}

func (appScale) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return autoscalingv1.SchemeGroupVersion.WithKind("Scale")
}

func scaleOf(object runtime.Object) *autoscalingv1.Scale {
	app := object.(*api.App)
	return &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name, UID: app.UID, ResourceVersion: app.ResourceVersion, CreationTimestamp: app.CreationTimestamp},
		Spec:       autoscalingv1.ScaleSpec{Replicas: app.Spec.ReplicaCount()}, Status: autoscalingv1.ScaleStatus{Replicas: app.Status.ReadyReplicas},
	}
}

func (s appScale) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	app, err := s.apps.Get(ctx, name, options)
	if err != nil {
		return nil, err
	}
	return scaleOf(app), nil
}

func (s appScale) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc,
	_ rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	app, _, err := s.apps.Update(ctx, name, scaling{info}, rest.ValidateAllObjectFunc, rest.ValidateAllObjectUpdateFunc, false, options)
	if err != nil {
		return nil, false, err
	}
	return scaleOf(app), false, nil
}

// scaling turns a change to a Scale into one to its App.
type scaling struct{ rest.UpdatedObjectInfo }

func (s scaling) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	updated, err := s.UpdatedObjectInfo.UpdatedObject(ctx, scaleOf(old))
	if err != nil {
		return nil, err
	}
	app, scale := old.(*api.App).DeepCopy(), updated.(*autoscalingv1.Scale)
	app.Spec.Replicas, app.ResourceVersion = &scale.Spec.Replicas, scale.ResourceVersion
	return app, nil
}
