package apiserver

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manifest"
)

// checkCounts refuses a Cluster or a template in which a group has 0 hosts only because the write left its count out. old is nil on creation.
func checkCounts(ctx context.Context, updated, old runtime.Object) error {
	var (
		is, was *api.ClusterSpec
		at      *field.Path
	)
	if old == nil {
		old = reflect.New(reflect.TypeOf(updated).Elem()).Interface().(runtime.Object)
	}
	switch updated := updated.(type) {
	case *api.Cluster:
		is, was, at = updated.InEffect(), old.(*api.Cluster).InEffect(), field.NewPath("spec")
	case *api.ClusterTemplate:
		is, was, at = &updated.Spec.Cluster, &old.(*api.ClusterTemplate).Spec.Cluster, field.NewPath("spec", "cluster")
	default:
		return nil
	}
	kind, name := api.GroupVersion.WithKind(reflect.TypeOf(updated).Elem().Name()).GroupKind(), updated.(store.Object).GetName()
	sent, _ := ctx.Value(bodyKey{}).(body)
	written, err := sent.appliedTo(old)
	var counts manifest.Counts
	if err == nil {
		counts, err = manifest.CountsOf(updated, written)
	}
	if err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("cannot tell which counts the request gives %s %q: %v", strings.ToLower(kind.Kind), name, err))
	}
	faults := slices.Concat(counts.Missing(at), lostAutoscale(at, is, was, kind.Kind == "ClusterTemplate"))
	if is.Template == "" {
		faults = append(faults, lostCounts(at, counts, is, was)...)
	} else if cluster := updated.(*api.Cluster); !cluster.AwaitsTemplate() {
		faults = append(faults, admission.Uncounted(cluster)...)
	}
	if len(faults) > 0 {
		return apierrors.NewInvalid(kind, name, faults)
	}
	return nil
}

func lostCounts(spec *field.Path, counts manifest.Counts, is, was *api.ClusterSpec) (faults field.ErrorList) {
	// Server-side apply can drop a group's count and keep the group, for the sake of another manager's fields in it.
	named := map[string]bool{}
	for _, group := range counts.Workers {
		named[group.Name] = true
	}
	for i, group := range is.Workers {
		if former := was.Worker(group.Name); group.Count == 0 && group.Autoscale == nil && former != nil && former.Count > 0 && !named[group.Name] {
			faults = append(faults, field.Required(spec.Child("workers").Index(i).Child("count"),
				fmt.Sprintf("group %q would stay, since another manager has set fields of it, and lose its count. Apply it with a count, or remove it with a patch", group.Name)))
		}
	}
	// Gateways need no count while there are none: the control plane then forwards their ports.
	if had := was.Gateways.Count; had > 0 && is.Gateways.Count == 0 && counts.Gateways != nil && counts.Gateways.Count == nil {
		faults = append(faults, field.Required(spec.Child("gateways", "count"), fmt.Sprintf("it is %d now; for no gateways, write count: 0", had)))
	}
	return faults
}

// lostAutoscale is for a group whose count nobody has had to write.
func lostAutoscale(spec *field.Path, is, was *api.ClusterSpec, isTemplate bool) (faults field.ErrorList) {
	for i, group := range is.Workers {
		if former := was.Worker(group.Name); former != nil && former.Autoscale != nil && group.Autoscale == nil && group.Count == 0 && (former.Count > 0 || isTemplate) {
			faults = append(faults, field.Required(spec.Child("workers").Index(i).Child("count"),
				fmt.Sprintf("without autoscale, group %q would lose all its hosts. Give it a count of 1 or more, or remove the group", group.Name)))
		}
	}
	return faults
}

// appliedTo returns the JSON that a write makes of a stored object. That of a server-side apply is judged by itself.
func (b body) appliedTo(stored runtime.Object) ([]byte, error) {
	if b.patchType == "" || b.isServerSideApply() {
		return b.json, nil
	}
	original, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	switch b.patchType {
	case types.StrategicMergePatchType:
		return strategicpatch.StrategicMergePatch(original, b.json, stored)
	case types.MergePatchType:
		return jsonpatch.MergePatch(original, b.json)
	default:
		patch, err := jsonpatch.DecodePatch(b.json)
		if err != nil {
			return nil, err
		}
		return patch.Apply(original)
	}
}
