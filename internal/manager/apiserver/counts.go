package apiserver

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manifest"
)

// checkCounts refuses a Cluster in which a group has 0 hosts only because the write left its count out. old is nil on creation.
func checkCounts(ctx context.Context, updated, old runtime.Object) error {
	cluster, isCluster := updated.(*api.Cluster)
	if !isCluster {
		return nil
	}
	stored, _ := old.(*api.Cluster)
	if stored == nil {
		stored = &api.Cluster{}
	}
	sent, _ := ctx.Value(bodyKey{}).(body)
	written, err := sent.appliedTo(stored)
	var counts manifest.Counts
	if err == nil {
		counts, err = manifest.CountsOf(written)
	}
	if err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("cannot tell which counts the request gives cluster %q: %v", cluster.Name, err))
	}
	faults := counts.Missing()

	// Server-side apply can drop a group's count and keep the group, for the sake of another manager's fields in it.
	named := map[string]bool{}
	for _, group := range counts.Workers {
		named[group.Name] = true
	}
	for i, group := range cluster.Spec.Workers {
		hadHosts := slices.ContainsFunc(stored.Spec.Workers, func(was api.WorkerGroup) bool { return was.Name == group.Name && was.Count > 0 })
		if group.Count == 0 && hadHosts && !named[group.Name] {
			faults = append(faults, field.Required(field.NewPath("spec", "workers").Index(i).Child("count"),
				fmt.Sprintf("group %q would stay, since another manager has set fields of it, and lose its count. Apply it with a count, or remove it with a patch", group.Name)))
		}
	}
	// Gateways need no count while there are none: the control plane then forwards their ports.
	if had := stored.Spec.Gateways.Count; had > 0 && cluster.Spec.Gateways.Count == 0 && counts.Gateways != nil && counts.Gateways.Count == nil {
		faults = append(faults, field.Required(field.NewPath("spec", "gateways", "count"), fmt.Sprintf("it is %d now; for no gateways, write count: 0", had)))
	}
	if len(faults) > 0 {
		return apierrors.NewInvalid(api.GroupVersion.WithKind("Cluster").GroupKind(), cluster.Name, faults)
	}
	return nil
}

// appliedTo returns the JSON that a write makes of a stored cluster. That of a server-side apply is judged by itself.
func (b body) appliedTo(stored *api.Cluster) ([]byte, error) {
	if b.patchType == "" || b.patchType == types.ApplyYAMLPatchType {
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
