package volumes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/muster/muster/internal/agent/writes"
)

// world is a cluster of one node, h1, with one volume. The test plays Kubernetes' own controllers.
type world struct {
	*testing.T
	client  *fake.Clientset
	keeper  *Keeper
	cluster Cluster
	// left is set once h1's Node is gone.
	left bool
}

const volumeID = "pvc-diary"

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func newWorld(t *testing.T, edit func(*corev1.PersistentVolumeClaim)) *world {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "diary", UID: "diary", Annotations: map[string]string{annotationProvisioner: provisioner, annotationSelectedNode: "h1"}},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: new(className)},
	}
	edit(claim)
	client := fake.NewSimpleClientset(claim, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "h1", Labels: map[string]string{LabelClaim: "first"}}})
	w := &world{
		T: t, client: client, keeper: &Keeper{Client: client, Node: "h1", Dir: filepath.Join(t.TempDir(), "volumes"), Erase: os.RemoveAll},
		cluster: Cluster{WantsClass: true, HostClaims: map[string]bool{"first": true}},
	}
	w.steward()
	w.steward()
	return w
}

func bound(t *testing.T) *world {
	w := newWorld(t, func(claim *corev1.PersistentVolumeClaim) {})
	w.must(w.client.CoreV1().PersistentVolumeClaims("shop").Delete(t.Context(), "diary", metav1.DeleteOptions{}))
	w.edit(func(v *corev1.PersistentVolume) { v.Status.Phase = corev1.VolumeBound })
	w.node()
	w.must(os.WriteFile(filepath.Join(w.keeper.Dir, volumeID, "data"), nil, 0o600))
	return w
}

// steward is one pass of a Provisioner that has just started.
func (w *world) steward() {
	w.Helper()
	node, err := w.client.CoreV1().Nodes().Get(w.Context(), "h1", metav1.GetOptions{})
	w.must(err)
	if w.cluster.Nodes = nil; !w.left {
		w.cluster.Nodes = map[string]*corev1.Node{"h1": node}
	}
	p := NewProvisioner(w.client, func() {})
	go p.Watch(w.Context())
	pacer := writes.NewPacer(w.Context(), w.client, func() {})
	w.must(writes.Failure(p.Pass(w.Context(), w.cluster, pacer)))
	pacer.Wait()
}

func (w *world) volumes() (volumes []*corev1.PersistentVolume) {
	list, err := w.client.CoreV1().PersistentVolumes().List(w.Context(), metav1.ListOptions{})
	w.must(err)
	for i := range list.Items {
		volumes = append(volumes, &list.Items[i])
	}
	return volumes
}

func (w *world) node() {
	w.Helper()
	w.must(w.keeper.pass(w.Context(), w.volumes(), &warnings{w.client, map[string]time.Time{}}))
}

func (w *world) edit(change func(*corev1.PersistentVolume)) {
	volume := w.volumes()[0]
	change(volume)
	_, err := w.client.CoreV1().PersistentVolumes().Update(w.Context(), volume, metav1.UpdateOptions{})
	w.must(err)
}

func release(v *corev1.PersistentVolume) { v.Status.Phase = corev1.VolumeReleased }

func (w *world) expect(volume, data bool) {
	w.Helper()
	if _, err := os.Stat(filepath.Join(w.keeper.Dir, volumeID, "data")); (err == nil) != data || (len(w.volumes()) == 1) != volume {
		w.Fatalf("want a volume: %t, and data: %t. There are %d volumes, and of the data: %v", volume, data, len(w.volumes()), err)
	}
}

func (w *world) warned(words string) {
	w.Helper()
	events, err := w.client.CoreV1().Events("shop").List(w.Context(), metav1.ListOptions{})
	if err != nil || len(events.Items) == 0 || !strings.Contains(events.Items[0].Message, words) {
		w.Errorf("want an event with %q, got %v, %v", words, events.Items, err)
	}
}

func TestAVolumeGoesOnlyAfterItsDirectory(t *testing.T) {
	w := bound(t)
	w.node()
	w.steward()
	w.expect(true, true)
	w.edit(release)
	w.steward()
	w.expect(true, true)
	w.node()
	w.expect(true, false)
	w.steward()
	w.expect(false, false)
}

func TestNeitherRetainNorAbsenceErases(t *testing.T) {
	w := bound(t)
	w.edit(func(v *corev1.PersistentVolume) {
		release(v)
		v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	})
	w.node()
	w.steward()
	w.expect(true, true)
	w.edit(func(v *corev1.PersistentVolume) { v.DeletionTimestamp = new(metav1.Now()) })
	w.steward()
	if held := w.volumes()[0].Finalizers; len(held) > 0 {
		t.Errorf("a retained volume that is deleted is held by %q", held)
	}
	w.must(w.client.CoreV1().PersistentVolumes().Delete(t.Context(), volumeID, metav1.DeleteOptions{}))
	w.node()
	w.expect(false, true)
}

func TestAVolumeIsLostWithItsHostsClaimAndNotWithItsNode(t *testing.T) {
	w := bound(t)
	w.left = true
	w.edit(release)
	w.steward()
	w.expect(true, true)

	w.cluster.HostClaims = map[string]bool{"second": true}
	w.edit(func(v *corev1.PersistentVolume) { v.Status.Phase = corev1.VolumeBound })
	w.steward()
	w.warned("host h1, which has left")
	w.edit(release)
	w.steward()
	w.expect(false, true)
}

func TestAClaimThatCannotBeMetIsToldWhy(t *testing.T) {
	for words, edit := range map[string]func(*corev1.PersistentVolumeClaim){
		"ReadWriteOnce": func(c *corev1.PersistentVolumeClaim) {
			c.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		},
		"Filesystem":   func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) },
		"starts empty": func(c *corev1.PersistentVolumeClaim) { c.Spec.DataSource = &corev1.TypedLocalObjectReference{} },
	} {
		w := newWorld(t, edit)
		w.expect(false, false)
		w.warned(words)
	}
}

func TestTheClassYieldsToTheTenant(t *testing.T) {
	w := bound(t)
	classes := w.client.StorageV1().StorageClasses()
	w.cluster.WantsClass = false
	w.steward()
	if _, err := classes.Get(t.Context(), className, metav1.GetOptions{}); err == nil {
		t.Error("the class stays when it is declined")
	}
	_, err := classes.Create(t.Context(), &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "ceph", Annotations: map[string]string{annotationDefaultClass: "true"}},
	}, metav1.CreateOptions{})
	w.must(err)
	w.cluster.WantsClass = true
	w.steward()
	if class, err := classes.Get(t.Context(), className, metav1.GetOptions{}); err != nil || len(class.Annotations) > 0 {
		t.Errorf("beside the tenant's default there is %v, %v", class, err)
	}
}
