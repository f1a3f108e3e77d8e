package volumes

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster/muster/internal/protocol"
)

func holder(name, zone string, departing bool) Holder {
	return Holder{Claim: "claim-" + name, Departing: departing, Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{corev1.LabelHostname: name, "zone": zone, LabelClaim: "claim-" + name},
	}}}
}

func foreign(key string, values ...string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "disk"},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef: &corev1.ObjectReference{Namespace: "shop", Name: "db"}, PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain,
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}},
			}}}},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}
}

func edited(volume *corev1.PersistentVolume, edit func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
	volume = volume.DeepCopy()
	edit(volume)
	return volume
}

func TestWhichHostAVolumeIsTiedTo(t *testing.T) {
	hosts := map[string]Holder{
		"h1": holder("h1", "a", false), "h2": holder("h2", "a", true), "h3": holder("h3", "b", true), "h4": {Claim: "claim-h4"},
	}
	own, onH1 := bound(t).volumes()[0], foreign(corev1.LabelHostname, "h1")
	own.Labels[LabelClaim] = "claim-h1"
	for name, c := range map[string]struct {
		volume *corev1.PersistentVolume
		host   string
		want   protocol.TiedVolumes
	}{
		"Muster's own":                {own, "h1", protocol.TiedVolumes{Count: 1, Lasting: 1, Names: []string{"shop/diary"}}},
		"one that is not bound yet":   {edited(own, func(v *corev1.PersistentVolume) { v.Status.Phase = corev1.VolumePending }), "h1", protocol.TiedVolumes{Count: 1, Lasting: 1, Names: []string{"shop/diary"}}},
		"one that waits to be erased": {edited(own, release), "h1", protocol.TiedVolumes{Discarded: 1}},
		"one of an earlier claim":     {volume: edited(own, func(v *corev1.PersistentVolume) { v.Labels[LabelClaim] = "first" })},
		"another provisioner's":       {onH1, "h1", protocol.TiedVolumes{Count: 1, Names: []string{"shop/db"}}},
		"a retained one":              {edited(onH1, release), "h1", protocol.TiedVolumes{Count: 1, Names: []string{"PersistentVolume disk"}}},
		"one that was never claimed":  {volume: edited(onH1, func(v *corev1.PersistentVolume) { v.Spec.ClaimRef, v.Status.Phase = nil, corev1.VolumeAvailable })},
		"one on the network":          {volume: edited(onH1, func(v *corev1.PersistentVolume) { v.Spec.NodeAffinity = nil })},
		"one that two hosts reach":    {volume: foreign("zone", "a")},
		"one that only leavers reach": {foreign(corev1.LabelHostname, "h3", "h2"), "h2", protocol.TiedVolumes{Count: 1, Names: []string{"shop/db"}}},
		"one whose Node was deleted":  {foreign("topology.example/node", "h4"), "h4", protocol.TiedVolumes{Count: 1, Names: []string{"shop/db"}}},
	} {
		want := map[string]protocol.TiedVolumes{}
		if c.host != "" {
			want["claim-"+c.host] = c.want
		}
		if got := Census([]*corev1.PersistentVolume{c.volume}, hosts); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestADirectoryIsDataUntilTheTenantDeletesItsVolume(t *testing.T) {
	w, count := bound(t), int32(-1)
	w.keeper.Report = func(reported int32) { count = reported }
	w.must(os.Mkdir(filepath.Join(w.keeper.Dir, "lost+found"), 0o700))
	expect := func(when string, want int32) {
		t.Helper()
		if w.keeper.count(); count != want {
			t.Errorf("%s there are %d directories, not %d", when, count, want)
		}
	}
	retained := edited(w.volumes()[0], func(v *corev1.PersistentVolume) {
		v.Status.Phase, v.Spec.PersistentVolumeReclaimPolicy = corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain
	})
	w.keeper.noteDeletion(cache.DeletedFinalStateUnknown{Obj: retained})
	w.keeper.noteDeletion(retained)
	expect("when the volume has only vanished", 1)
	retained.DeletionTimestamp = new(metav1.Now())
	w.keeper.noteDeletion(retained)
	expect("when it was deleted", 0)
	w.node()
	expect("when a restore has brought it back", 1)
}

func BenchmarkCensus(b *testing.B) {
	for _, size := range []int{100, 1000} {
		hosts := map[string]Holder{}
		var volumes []*corev1.PersistentVolume
		for i := range 10 * size {
			name := fmt.Sprint("h", i%size)
			hosts[name], volumes = holder(name, "a", false), append(volumes, foreign(corev1.LabelHostname, name))
		}
		b.Run(fmt.Sprint(size, " hosts with ten volumes each"), func(b *testing.B) {
			for b.Loop() {
				Census(volumes, hosts)
			}
		})
	}
}
