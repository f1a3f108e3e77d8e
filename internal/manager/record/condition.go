package record

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/clock"
	"github.com/muster/muster/internal/text"
)

// SetCondition is meta.SetStatusCondition for a message that may quote a tenant or a machine.
func SetCondition(conditions *[]metav1.Condition, condition metav1.Condition) (changed bool) {
	condition.Message = message(condition.Message)
	return meta.SetStatusCondition(conditions, condition)
}

// message makes one line without control characters, short enough that a status always fits a transaction.
// It cuts the middle, since the next step comes last.
func message(said string) string {
	const half = 2 << 10
	if said = text.Line(said); len(said) > 2*half {
		said = strings.ToValidUTF8(said[:half]+" … "+said[len(said)-half:], "")
	}
	return said
}

// SetProgress sets the conditions that kstatus reads, from the one that says whether a generation has rolled out.
// If patience is not 0, somebody must act once that has been false for so long. It returns when that will be, or zero.
func SetProgress(conditions *[]metav1.Condition, blocker metav1.Condition, patience time.Duration, now time.Time) (wake time.Time) {
	isDone := blocker.Status == metav1.ConditionTrue
	stalled := meta.FindStatusCondition(*conditions, api.Stalled)
	// A new generation may be what mends it.
	if isDone || patience == 0 || stalled != nil && (stalled.ObservedGeneration != blocker.ObservedGeneration || clock.IsAhead(stalled.LastTransitionTime.Time, now)) {
		meta.RemoveStatusCondition(conditions, api.Stalled)
		stalled = nil
	}
	next := metav1.Condition{Reason: blocker.Reason, Message: blocker.Message, ObservedGeneration: blocker.ObservedGeneration, LastTransitionTime: metav1.NewTime(now)}
	if !isDone && patience > 0 {
		next.Type, next.Status = api.Stalled, metav1.ConditionUnknown
		if wake = now.Add(patience); stalled != nil {
			wake = stalled.LastTransitionTime.Add(patience)
		}
		if stalled != nil && (stalled.Status == metav1.ConditionTrue || !now.Before(wake)) {
			next.Status, wake, isDone = metav1.ConditionTrue, time.Time{}, true
		}
		SetCondition(conditions, next)
	}
	if isDone {
		meta.RemoveStatusCondition(conditions, api.Reconciling)
	} else {
		next.Type, next.Status, next.Message = api.Reconciling, metav1.ConditionTrue, fmt.Sprintf("%.300s", blocker.Message)
		SetCondition(conditions, next)
	}
	return wake
}
