package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	storageinformers "k8s.io/client-go/informers/storage/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/kubewatch"
)

var errNotListed = errors.New("the cluster's volumes cannot be listed")

// Provisioner is the steward's half: it keeps the class, and makes and removes PersistentVolumes.
type Provisioner struct {
	client                   kubernetes.Interface
	classes, claims, volumes cache.SharedIndexInformer
	warnings                 warnings
}

// Cluster is what a pass works from.
type Cluster struct {
	// WantsClass is false if the tenant has declined Muster's class. Volumes that exist are looked after all the same.
	WantsClass bool
	// Nodes are by name, and HostClaims are the UIDs of the claims of all nodes in the plan.
	Nodes      map[string]*corev1.Node
	HostClaims map[string]bool
	// Closed are the Nodes that are being removed, and get no new volume.
	Closed []string
}

// NewProvisioner returns a Provisioner that calls changed whenever a pass may be due.
func NewProvisioner(client kubernetes.Interface, changed func()) *Provisioner {
	p := &Provisioner{
		client: client, warnings: warnings{client, map[string]time.Time{}},
		classes: storageinformers.NewStorageClassInformer(client, 0, nil),
		claims:  coreinformers.NewPersistentVolumeClaimInformer(client, metav1.NamespaceAll, 0, nil),
		volumes: coreinformers.NewPersistentVolumeInformer(client, 0, nil),
	}
	for _, informer := range p.informers() {
		kubewatch.OnChange(informer, changed)
	}
	return p
}

func (p *Provisioner) informers() []cache.SharedIndexInformer {
	return []cache.SharedIndexInformer{p.classes, p.claims, p.volumes}
}

// Watch follows the cluster until ctx ends.
func (p *Provisioner) Watch(ctx context.Context) {
	var running sync.WaitGroup
	for _, informer := range p.informers() {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	running.Wait()
}

// Cached returns every PersistentVolume, whoever made it, as last seen.
func (p *Provisioner) Cached(ctx context.Context) ([]*corev1.PersistentVolume, error) {
	if !kubewatch.AwaitListed(ctx, p.volumes) {
		return nil, errNotListed
	}
	return kubewatch.List[corev1.PersistentVolume](p.volumes), nil
}

// Listed is Cached, from the API itself: it has every volume that was bound before the call.
func (p *Provisioner) Listed(ctx context.Context) (volumes []*corev1.PersistentVolume, err error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return p.client.CoreV1().PersistentVolumes().List(ctx, options)
	})
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		volumes = append(volumes, object.(*corev1.PersistentVolume))
		return nil
	})
	return volumes, err
}

// Pass takes every step that is due. One that fails holds up no other. It returns writes.ErrPending if nothing worse has happened.
func (p *Provisioner) Pass(ctx context.Context, cluster Cluster, pacer *writes.Pacer) (failure error) {
	if !kubewatch.AwaitListed(ctx, p.informers()...) {
		return errNotListed
	}
	note := func(err error) { failure = cmp.Or(writes.Failure(failure), writes.Failure(err), failure, err) }
	note(p.ensureClass(cluster.WantsClass, pacer))
	for _, claim := range kubewatch.List[corev1.PersistentVolumeClaim](p.claims) {
		if claim.Annotations[annotationProvisioner] == provisioner && claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil && ctx.Err() == nil {
			note(p.provide(ctx, claim, cluster, pacer))
		}
	}
	holders := map[string]*corev1.Node{}
	for _, node := range cluster.Nodes {
		holders[node.Labels[LabelClaim]] = node
	}
	for _, volume := range kubewatch.List[corev1.PersistentVolume](p.volumes) {
		if hostClaim := volume.Labels[LabelClaim]; hostClaim != "" && isOurs(volume) && ctx.Err() == nil {
			// The Nodes count too, since a steward with an older plan does not know the newest hosts.
			lost := holders[hostClaim] == nil && !cluster.HostClaims[hostClaim]
			note(p.reclaim(ctx, volume, holders[hostClaim], lost, pacer))
		}
	}
	return failure
}

func (p *Provisioner) provide(ctx context.Context, claim *corev1.PersistentVolumeClaim, cluster Cluster, pacer *writes.Pacer) error {
	class, node := p.class(ptr.Deref(claim.Spec.StorageClassName, "")), cluster.Nodes[claim.Annotations[annotationSelectedNode]]
	if _, exists, _ := p.volumes.GetStore().GetByKey(volumeName(claim)); exists || class == nil {
		return nil
	}
	if why := objection(claim, class); why != "" {
		p.warnings.tell(ctx, referenceTo(claim), "ProvisioningFailed", why)
		return nil
	}
	if node == nil || node.Labels[LabelClaim] == "" || slices.Contains(cluster.Closed, node.Name) {
		// Without the annotation, the scheduler chooses again.
		again := claim.DeepCopy()
		delete(again.Annotations, annotationSelectedNode)
		if len(again.Annotations) == len(claim.Annotations) {
			return nil
		}
		return pacer.Do(writes.Write{
			Kind: "PersistentVolumeClaim", What: "asking for another Node for claim " + claim.Namespace + "/" + claim.Name, Version: string(claim.UID),
			Truce: "Keep its pod off Node " + claim.Annotations[annotationSelectedNode] + ", which takes no local volume",
			Do: func(ctx context.Context) error {
				_, err := p.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, again, metav1.UpdateOptions{})
				return err
			},
		})
	}
	return pacer.Do(writes.Write{
		Kind: "PersistentVolume", What: "making a volume for claim " + claim.Namespace + "/" + claim.Name, Version: string(claim.UID),
		Do: func(ctx context.Context) error {
			_, err := p.client.CoreV1().PersistentVolumes().Create(ctx, volumeFor(claim, class, node), metav1.CreateOptions{})
			return err
		},
	})
}

func objection(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) string {
	switch spec := claim.Spec; {
	case ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer:
		return "a local volume is made on its pod's node, so StorageClass " + class.Name + " needs volumeBindingMode: WaitForFirstConsumer"
	case slices.Contains(spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(spec.AccessModes, corev1.ReadOnlyMany):
		return "a local volume is on one node. Ask for ReadWriteOnce or ReadWriteOncePod, or use another StorageClass"
	case ptr.Deref(spec.VolumeMode, "") == corev1.PersistentVolumeBlock:
		return "a local volume is a directory. Ask for volumeMode: Filesystem, or use another StorageClass"
	case spec.Selector != nil || spec.DataSource != nil || spec.DataSourceRef != nil:
		return "a local volume starts empty and has no labels to select. Remove selector and dataSource, or use another StorageClass"
	}
	return ""
}

func volumeName(claim *corev1.PersistentVolumeClaim) string { return volumePrefix + string(claim.UID) }

func referenceTo(claim *corev1.PersistentVolumeClaim) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
}

func volumeFor(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, node *corev1.Node) *corev1.PersistentVolume {
	name, hostClaim := volumeName(claim), node.Labels[LabelClaim]
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{LabelClaim: hostClaim, corev1.LabelHostname: node.Name},
			Annotations: map[string]string{annotationProvisionedBy: provisioner}, Finalizers: []string{finalizer},
		},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef: new(referenceTo(claim)), StorageClassName: class.Name, AccessModes: claim.Spec.AccessModes,
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: claim.Spec.Resources.Requests[corev1.ResourceStorage]},
			PersistentVolumeReclaimPolicy: ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete),
			PersistentVolumeSource:        corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: pathOf(name)}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}},
					{Key: LabelClaim, Operator: corev1.NodeSelectorOpIn, Values: []string{hostClaim}},
				},
			}}}},
		},
	}
}

// reclaim lets a volume go once nothing more will happen to its directory. holder is nil while its Node is missing.
func (p *Provisioner) reclaim(ctx context.Context, volume *corev1.PersistentVolume, holder *corev1.Node, lost bool, pacer *writes.Pacer) error {
	client := p.client.CoreV1().PersistentVolumes()
	switch {
	case volume.Status.Phase == corev1.VolumeBound:
		if lost && volume.Spec.ClaimRef != nil {
			p.warnings.tell(ctx, *volume.Spec.ClaimRef, "VolumeLost", fmt.Sprintf(
				"the data was on host %s, which has left the cluster. Delete this claim and its pod, so that a new volume is made", volume.Labels[corev1.LabelHostname]))
		}
		return nil
	case isDiscarded(volume) && !lost && (holder == nil || !hasErased(holder, volume.Name)):
		return nil
	case isDiscarded(volume) && volume.DeletionTimestamp == nil:
		return pacer.Do(writes.Write{Kind: "PersistentVolume", What: "deleting PersistentVolume " + volume.Name, Do: func(ctx context.Context) error {
			return client.Delete(ctx, volume.Name, *metav1.NewPreconditionDeleteOptions(string(volume.UID)))
		}})
	case volume.DeletionTimestamp != nil && slices.Contains(volume.Finalizers, finalizer):
		volume = volume.DeepCopy()
		volume.Finalizers = slices.DeleteFunc(volume.Finalizers, func(name string) bool { return name == finalizer })
		return pacer.Do(writes.Write{Kind: "PersistentVolume", What: "releasing PersistentVolume " + volume.Name, Object: volume, Do: func(ctx context.Context) error {
			_, err := client.Update(ctx, volume, metav1.UpdateOptions{})
			return err
		}})
	}
	return nil
}
