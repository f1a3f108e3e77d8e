package apiserver

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/warning"

	"github.com/muster/muster/api"
)

// keepFactLabels puts back those that an update lacks. A new Host loses them, as it does its status, so that one which was saved can be created again.
func keepFactLabels(ctx context.Context, host, old *api.Host) {
	for _, label := range api.FactLabels() {
		switch given := metav1.HasLabel(host.ObjectMeta, label); {
		case old == nil && given:
			delete(host.Labels, label)
			warning.AddWarning(ctx, "", "the label "+label+" is dropped: Muster sets it from what the machine reports")
		case old != nil && !given && metav1.HasLabel(old.ObjectMeta, label):
			metav1.SetMetaDataLabel(&host.ObjectMeta, label, old.Labels[label])
		}
	}
}

func validateFactLabels(host, old *api.Host) (errs field.ErrorList) {
	for _, label := range api.FactLabels() {
		is, has := host.Labels[label]
		if was, had := old.Labels[label]; is != was || has != had {
			errs = append(errs, field.Forbidden(field.NewPath("metadata", "labels").Key(label), "Muster sets this label from what the machine reports; leave it out"))
		}
	}
	return errs
}
