package record

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// eventsPerObject is how many events about one object are kept.
const eventsPerObject = 20

// Event is something worth telling about an object.
type Event struct {
	Warning bool
	Reason  string
	Message string
}

// AddEvent records an event in the transaction that makes it true. kind is the object's API kind, such as "Host".
// A repeat raises the count of the first.
func AddEvent(tx *store.Tx, kind string, object store.Object, event Event) error {
	now := metav1.Now()
	event.Message = message(event.Message)
	namespace := object.GetNamespace()
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	stem := fmt.Sprintf("%.200s.", object.GetName())
	earlier := slices.DeleteFunc(slices.Collect(Events.Prefix(tx, store.Key(namespace, stem))), func(e *corev1.Event) bool {
		return e.InvolvedObject.Kind != kind || e.InvolvedObject.Name != object.GetName()
	})
	for _, old := range earlier {
		if old.InvolvedObject.UID == object.GetUID() && old.Reason == event.Reason && old.Message == event.Message {
			repeated := old.DeepCopy()
			repeated.Count, repeated.LastTimestamp = old.Count+1, now
			return Events.Put(tx, repeated)
		}
	}
	if len(earlier) >= eventsPerObject {
		Events.Delete(tx, store.KeyOf(slices.MinFunc(earlier, func(a, b *corev1.Event) int {
			return a.LastTimestamp.Compare(b.LastTimestamp.Time)
		})))
	} else if oldest := oldestOfTooMany(tx, object.GetNamespace()); oldest != nil {
		Events.Delete(tx, store.KeyOf(oldest))
	}
	eventType := corev1.EventTypeNormal
	if event.Warning {
		eventType = corev1.EventTypeWarning
	}
	return Events.Put(tx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: fmt.Sprintf("%s%016x", stem, time.Now().UnixNano()), UID: uuid.NewUUID(), CreationTimestamp: now,
		},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: api.GroupVersion.String(), Kind: kind,
			Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		},
		Type: eventType, Reason: event.Reason, Message: event.Message,
		Source: corev1.EventSource{Component: "muster"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
}
