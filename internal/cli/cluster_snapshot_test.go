package cli

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

func TestLatestNeverGuessesBetweenClustersOfOneName(t *testing.T) {
	made := time.Now()
	snapshot := func(uid string, cause api.SnapshotCause, after time.Duration) api.Snapshot {
		return api.Snapshot{
			ObjectMeta: metav1.ObjectMeta{Name: uid + "-" + string(cause), CreationTimestamp: metav1.NewTime(made.Add(after))},
			Status:     api.SnapshotStatus{ClusterUID: uid, Cause: cause},
		}
	}
	last, first := snapshot("old", api.SnapshotLast, -time.Minute), snapshot("new", api.SnapshotScheduled, time.Minute)
	for name, c := range map[string]struct {
		snapshots   []api.Snapshot
		broughtBack bool
		want        string
	}{
		"none":                      {want: "no snapshot"},
		"only its own":              {snapshots: []api.Snapshot{first}, want: "new-Scheduled"},
		"applied again, and empty":  {snapshots: []api.Snapshot{last, first}, want: "old-Last"},
		"applied again, and in use": {snapshots: []api.Snapshot{last, first, snapshot("new", api.SnapshotRequested, time.Hour)}, want: "several"},
		"in use before its first":   {snapshots: []api.Snapshot{last, snapshot("new", api.SnapshotScheduled, 24*time.Hour)}, want: "several"},
		"two earlier clusters":      {snapshots: []api.Snapshot{snapshot("older", api.SnapshotLast, -time.Hour), last}, want: "several"},
		"brought back":              {snapshots: []api.Snapshot{last, first}, broughtBack: true, want: "new-Scheduled"},
	} {
		cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "shop", UID: "new", CreationTimestamp: metav1.NewTime(made)}}
		if c.broughtBack {
			cluster.Annotations = map[string]string{api.AnnotationRestoredFrom: last.Name}
		}
		chosen, err := chooseLatest(cluster, c.snapshots)
		if chosen.Name != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: wanted %s, got %q, %v", name, c.want, chosen.Name, err)
		}
	}
}
