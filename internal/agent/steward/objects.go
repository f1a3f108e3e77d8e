package steward

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/agent/writes"
)

func creating[P metav1.Object](in putter[P], object P) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := in.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
		return err
	}
}

func updating[P metav1.Object](in putter[P], object P) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := in.Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
		return err
	}
}

// remove deletes an object once, unless it has changed since it was read. If it stays, it names the finalizers.
func (s *steward) remove(kind string, from deleter, object metav1.Object) error {
	if writes.IsHeld(object) {
		return writes.Finalizers(kind, object)
	}
	return s.writes.Do(writes.Write{Kind: kind, What: "deleting " + kind + " " + nameOf(object), Object: object, Do: func(ctx context.Context) error {
		return from.Delete(ctx, object.GetName(), metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}})
	}})
}

func nameOf(object metav1.Object) string {
	return strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
}
