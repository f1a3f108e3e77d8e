package power

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// report puts the last outcome in the Host's status, unless it is there already.
func (l *line) report(ctx context.Context, asked *api.Host) error {
	last := l.last
	if l.lastCall.IsZero() || withOutcome(l.store.Snapshot(), asked, last) == nil {
		return nil
	}
	return l.store.Update(ctx, func(tx *store.Tx) error { return putOutcome(tx, asked, last) })
}

func putOutcome(tx *store.Tx, asked *api.Host, result outcome) error {
	if host := withOutcome(tx, asked, result); host != nil {
		return record.Hosts.Put(tx, host)
	}
	return nil
}

// withOutcome returns the Host to write, or nil if nothing changes or its BMC is no longer the one that was asked.
func withOutcome(view store.View, asked *api.Host, result outcome) *api.Host {
	host := record.Hosts.Get(view, asked.Name)
	if host == nil || !reflect.DeepEqual(host.Spec.BMC, asked.Spec.BMC) {
		return nil
	}
	condition := metav1.Condition{Type: api.HostBMCReady, Status: metav1.ConditionTrue, Reason: api.ReasonReady, Message: "The BMC answers."}
	if result.fault != nil {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, result.fault.Reason, result.fault.Message
	}
	host = host.DeepCopy()
	if changed := record.SetCondition(&host.Status.Conditions, condition); !changed && host.Status.Power == result.state {
		return nil
	}
	host.Status.Power = result.state
	return host
}

// forget removes all that this package wrote about a host that is gone or has no BMC.
func (l *line) forget(tx *store.Tx) error {
	host := record.Hosts.Get(tx, l.name)
	if host != nil && host.Spec.BMC != nil {
		return nil
	}
	record.Powers.Delete(tx, l.name)
	if host == nil {
		return nil
	}
	host = host.DeepCopy()
	host.Status.Power = ""
	meta.RemoveStatusCondition(&host.Status.Conditions, api.HostBMCReady)
	return record.Hosts.Put(tx, host)
}
