package apiserver

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/muster/muster/api"
)

// noteZeros finds the fields that a write leaves set to 0 or false, which decoding has lost. old is nil on creation.
func noteZeros(ctx context.Context, cluster, old *api.Cluster) {
	if cluster.Spec.Template == "" {
		return
	}
	sent, _ := ctx.Value(bodyKey{}).(body)
	// checkCounts refuses a write for which this fails.
	written, _ := sent.appliedTo(cmp.Or(old, &api.Cluster{}))
	if cluster.NoteZeros(written); old != nil && sent.isServerSideApply() {
		keepOthersZeros(cluster, old)
	}
}

// keepOthersZeros is for a server-side apply, which speaks only for its own fields. A zero lapses with its last owner.
func keepOthersZeros(cluster, old *api.Cluster) {
	if old.Status.Template == nil {
		return
	}
	pin, was, is := cluster.Status.Template, ownedFields(old.ManagedFields), ownedFields(cluster.ManagedFields)
	set := cluster.Spec.Settings(nil)
	for _, zero := range old.Status.Template.Zeros {
		path := fieldpath.MakePathOrDie("spec")
		steps := strings.Split(zero, ".")
		for i, step := range steps {
			if i == 1 && steps[0] == "workers" {
				path = append(path, fieldpath.PathElement{Key: fieldpath.KeyByFields("name", step)})
			} else {
				path = append(path, fieldpath.PathElement{FieldName: &step})
			}
		}
		if _, overwritten := set[zero]; !overwritten && (is.Has(path) || !was.Has(path)) && (steps[0] != "workers" || cluster.Spec.Worker(steps[1]) != nil) {
			pin.Zeros = append(pin.Zeros, zero)
		}
	}
	slices.Sort(pin.Zeros)
	pin.Zeros = slices.Compact(pin.Zeros)
}

func ownedFields(entries []metav1.ManagedFieldsEntry) *fieldpath.Set {
	all := fieldpath.NewSet()
	for _, entry := range entries {
		if owned := fieldpath.NewSet(); entry.FieldsV1 != nil && owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) == nil {
			all = all.Union(owned)
		}
	}
	return all
}
