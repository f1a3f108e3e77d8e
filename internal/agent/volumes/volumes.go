// Package volumes is a cluster's default StorageClass: directories on the nodes' own disks, with no image and no pod.
//
// The steward's Provisioner makes a PersistentVolume for each claim, and each node's Keeper makes its directory.
// A Keeper erases a directory only when it sees the volume released under the policy Delete, never because a volume is
// absent. It says so on its own Node, the one object that a node may write, and the Provisioner then lets the volume go.
// Neither needs a manager.
package volumes

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	// Dir holds a directory for each of a node's volumes.
	Dir = "/var/lib/muster/volumes"
	// LabelClaim is on a Node and on its volumes. Its value is the UID of the host's claim, so that a host which is wiped
	// and comes back under its old name is never taken for the one that has the data.
	LabelClaim = "muster.dev/claim"

	className    = "local"
	volumePrefix = "pvc-"
	provisioner  = "muster.dev/local"
	// finalizer keeps a volume that somebody deletes until its directory is dealt with.
	finalizer = provisioner
	// annotationErased lists, on a Node, the released volumes whose directories are gone.
	annotationErased = "muster.dev/erased-volumes"

	annotationProvisioner   = "volume.kubernetes.io/storage-provisioner"
	annotationSelectedNode  = "volume.kubernetes.io/selected-node"
	annotationProvisionedBy = "pv.kubernetes.io/provisioned-by"
	annotationDefaultClass  = "storageclass.kubernetes.io/is-default-class"
)

func pathOf(volume string) string { return Dir + "/" + volume }

func isOurs(volume *corev1.PersistentVolume) bool {
	return volume.Annotations[annotationProvisionedBy] == provisioner && volume.Spec.Local != nil && volume.Spec.Local.Path == pathOf(volume.Name)
}

// isDiscarded reports whether a volume's data is to be erased.
func isDiscarded(volume *corev1.PersistentVolume) bool {
	return volume.Status.Phase == corev1.VolumeReleased && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

func hasErased(node *corev1.Node, volume string) bool {
	return slices.Contains(strings.Split(node.Annotations[annotationErased], ","), volume)
}

// warnings tells of what lasts as Events, again before the last has expired.
type warnings struct {
	client kubernetes.Interface
	toldAt map[string]time.Time
}

func (w *warnings) tell(ctx context.Context, about corev1.ObjectReference, reason, message string) {
	const again = 30 * time.Minute
	for key, at := range w.toldAt {
		if time.Since(at) > again {
			delete(w.toldAt, key)
		}
	}
	key := string(about.UID) + reason
	if _, told := w.toldAt[key]; told {
		return
	}
	w.toldAt[key] = time.Now()
	now := metav1.Now()
	// A webhook on events must not hold up the volumes.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	// A namespace that is being deleted, or whose quota is spent, takes no events.
	_, _ = w.client.CoreV1().Events(cmp.Or(about.Namespace, metav1.NamespaceDefault)).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "local-volume-"}, InvolvedObject: about, Source: corev1.EventSource{Component: provisioner},
		Type: corev1.EventTypeWarning, Reason: reason, Message: message, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
}
