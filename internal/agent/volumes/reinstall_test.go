package volumes

import (
	"log/slog"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/muster/muster/internal/protocol"
)

func at(path string) *corev1.PersistentVolume {
	return edited(foreign(corev1.LabelHostname, "h1"), func(v *corev1.PersistentVolume) {
		v.Spec.HostPath, v.Spec.ClaimRef.Name = &corev1.HostPathVolumeSource{Path: path}, path
	})
}

func TestWhichVolumesOutlastAReinstall(t *testing.T) {
	h1, mounts := holder("h1", "a", false), []string{"/mnt/big disk"}
	client := fake.NewClientset(h1.Node)
	keeper := Keeper{Client: client, Node: "h1", OtherDisks: func() []string { return mounts }, Log: slog.Default()}
	var noted string
	note := func() {
		noted = keeper.noteOtherDisks(t.Context(), noted)
		h1.Node, _ = client.CoreV1().Nodes().Get(t.Context(), "h1", metav1.GetOptions{})
	}
	note()
	for path, want := range map[string]bool{
		Dir + "/pvc-1": true, "/var/lib/muster/own": true, "/mnt/big disk": true, "/mnt/big disk/db/": true, "/dev/nvme1n1": true, "/dev/disk/by-id/wwn-0x5": true,
		"/srv/db": false, "/var/lib/muster-2": false, "/var/lib/muster/../db": false, "/mnt/big disk2": false, "/mnt": false, "/dev/loop0": false, "/dev/shm/db": false,
	} {
		if got := outlastsReinstall(at(path), h1.Node); got != want {
			t.Errorf("%s: got %t", path, got)
		}
	}

	got := Census([]*corev1.PersistentVolume{at("/mnt/big disk"), at("/srv/db"), foreign(corev1.LabelHostname, "h1")}, map[string]Holder{"h1": h1})
	want := protocol.TiedVolumes{Count: 3, Lasting: 1, Names: []string{"shop//srv/db", "shop/db", "shop//mnt/big disk"}}
	if !reflect.DeepEqual(got["claim-h1"], want) {
		t.Errorf("got %+v; a driver's volume, whose place is unknown, is among those that are named first", got)
	}

	mounts = nil
	if note(); outlastsReinstall(at("/mnt/big disk"), h1.Node) {
		t.Error("a directory whose disk is no longer mounted still counts as being on that")
	}
}
