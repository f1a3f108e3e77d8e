package steward

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/internal/agent/writes"
)

// holdsData are the kinds that are never pruned, since deleting one deletes more than the template made.
var holdsData = []schema.GroupKind{
	{Kind: "Namespace"}, {Kind: "PersistentVolumeClaim"}, {Kind: "PersistentVolume"}, {Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"},
	{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshot"}, {Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshotContent"},
}

// prune deletes objects that have left the template, the last made first. It returns those that are to stay listed, and of them the ones that it spares.
func (w *inventory) prune(ctx context.Context, left []objectID) (remaining, spared []objectID, err error) {
	if len(left) == 0 {
		return nil, nil, nil
	}
	owners, err := w.ownersOfData(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, id := range slices.Backward(left) {
		live, resource, err := w.get(ctx, id)
		switch {
		case err != nil:
			return nil, nil, err
		case resource == nil && !w.isDiscoveryWhole():
			remaining = append(remaining, id)
		case live == nil || live.GetDeletionTimestamp() != nil || live.GetAnnotations()[manifestDigest] == "" || live.GetAnnotations()[adopted] != "":
			// It is gone, or somebody else has made it.
		case slices.Contains(holdsData, schema.GroupKind{Group: id.Group, Kind: id.Kind}) || owners[live.GetUID()]:
			remaining, spared = append(remaining, id), append(spared, id)
		default:
			if err := w.takeOffice(ctx); err != nil {
				return nil, nil, err
			}
			options := metav1.NewPreconditionDeleteOptions(string(live.GetUID()))
			options.PropagationPolicy = new(metav1.DeletePropagationBackground)
			if err := resource.Delete(ctx, id.Name, *options); ignoreNotFound(err) != nil {
				return nil, nil, writes.Explain(ctx, w.client, "deleting "+id.String(), err)
			}
		}
	}
	slices.Reverse(remaining)
	return remaining, spared, nil
}

// isDiscoveryWhole is false while an object's kind may be missing only because its API does not answer.
func (w *inventory) isDiscoveryWhole() bool {
	_, _, err := w.client.Discovery().ServerGroupsAndResources()
	return err == nil
}

// ownersOfData returns the UIDs of all that a claim, a volume or a namespace would be garbage without, at any remove.
// A pod's own ephemeral claims do not count.
func (w *inventory) ownersOfData(ctx context.Context) (map[types.UID]bool, error) {
	owners := map[types.UID]bool{}
	var climb func(object metav1.Object) error
	climb = func(object metav1.Object) error {
		for _, owner := range object.GetOwnerReferences() {
			if owners[owner.UID] || owner.Kind == "Pod" {
				continue
			}
			owners[owner.UID] = true
			id, _ := w.idOf(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), object.GetNamespace(), owner.Name)
			live, _, err := w.get(ctx, id)
			if live != nil {
				err = climb(live)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	for _, kind := range holdsData {
		mapping, err := w.mapper.RESTMapping(kind)
		if meta.IsNoMatchError(err) && kind.Group != "" {
			continue
		} else if err != nil {
			return nil, err
		}
		list, err := w.metadata.Resource(mapping.Resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for i := range list.Items {
			if err := climb(&list.Items[i]); err != nil {
				return nil, err
			}
		}
	}
	return owners, nil
}
