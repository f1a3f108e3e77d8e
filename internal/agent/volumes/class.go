package volumes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/kubewatch"
)

// ensureClass makes or removes Muster's own class. One that exists is left as the tenant has edited it.
func (p *Provisioner) ensureClass(wanted bool, pacer *writes.Pacer) error {
	client := p.client.StorageV1().StorageClasses()
	existing := p.class(className)
	switch {
	case wanted && existing == nil:
		class := &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: className}, Provisioner: provisioner,
			ReclaimPolicy: new(corev1.PersistentVolumeReclaimDelete), VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}
		isDefault := func(other *storagev1.StorageClass) bool { return other.Annotations[annotationDefaultClass] == "true" }
		if !slices.ContainsFunc(kubewatch.List[storagev1.StorageClass](p.classes), isDefault) {
			class.Annotations = map[string]string{annotationDefaultClass: "true"}
		}
		return pacer.Do(writes.Write{
			Kind: "StorageClass", What: "making StorageClass " + className, Truce: "Stop that controller, or decline the class with spec.storage.local: none",
			Do: func(ctx context.Context) error {
				_, err := client.Create(ctx, class, metav1.CreateOptions{})
				return err
			},
		})
	case wanted || existing == nil || existing.Provisioner != provisioner:
		return nil
	case writes.IsHeld(existing):
		return writes.Finalizers("StorageClass", existing)
	}
	return pacer.Do(writes.Write{Kind: "StorageClass", What: "deleting StorageClass " + className, Object: existing, Do: func(ctx context.Context) error {
		return client.Delete(ctx, className, *metav1.NewPreconditionDeleteOptions(string(existing.UID)))
	}})
}

func (p *Provisioner) class(name string) *storagev1.StorageClass {
	object, _, _ := p.classes.GetStore().GetByKey(name)
	class, _ := object.(*storagev1.StorageClass)
	return class
}
