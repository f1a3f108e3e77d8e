package apiserver

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/warning"

	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/store"
)

// warnOfHandover tells whoever makes a Tenant, in a dry run too, what its namespace holds already.
func warnOfHandover(records *store.Store) registry.BeginCreateFunc {
	return func(_ context.Context, created runtime.Object, _ *metav1.CreateOptions) (registry.FinishFunc, error) {
		return func(ctx context.Context, success bool) {
			if text := admission.Handover(records.Snapshot(), created.(store.Object).GetName()); success && text != "" {
				warning.AddWarning(ctx, "", text)
			}
		}, nil
	}
}
