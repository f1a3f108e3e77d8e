package steward

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/protocol"
)

// A test cannot set the clock, so the mark moves the other way.
func TestAClockThatIsSetNeitherEndsADrainNorProlongsIt(t *testing.T) {
	for _, jump := range []time.Duration{5 * time.Hour, -30 * time.Minute, -5 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			client := fake.NewSimpleClientset(&corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "stuck", DeletionTimestamp: new(metav1.Now())}, Spec: corev1.PodSpec{NodeName: "h2"},
			})
			s := &steward{
				client: client, writes: writes.NewPacer(t.Context(), client, func() {}),
				watches: &watches{unmarked: map[string]time.Time{}, draining: map[string]time.Time{}},
				node:    &protocol.Node{Front: &protocol.Front{Routed: true}, Steward: &protocol.Steward{Orders: protocol.Orders{DrainTimeout: 10 * time.Minute}}},
			}
			defer s.writes.Wait()
			began := time.Now()
			waitsFor := func(jump time.Duration) string {
				return s.drain(t.Context(), &corev1.Node{
					ObjectMeta: metav1.ObjectMeta{Name: "h2", Annotations: map[string]string{drainStarted: began.Add(-jump).UTC().Format(time.RFC3339)}},
					Spec:       corev1.NodeSpec{Unschedulable: true},
				}, nil)
			}
			waitsFor(0)
			if why := waitsFor(jump); !strings.Contains(why, "addresses move") {
				t.Errorf("just after a jump of %s it waits for %q", jump, why)
			}
			time.Sleep(9 * time.Minute)
			if why := waitsFor(jump); !strings.Contains(why, "shop/stuck") {
				t.Errorf("nine minutes after a jump of %s it waits for %q", jump, why)
			}
			time.Sleep(time.Minute)
			if why := waitsFor(jump); why != "" {
				t.Errorf("ten minutes after a jump of %s it waits for %q", jump, why)
			}
		})
	}
}
