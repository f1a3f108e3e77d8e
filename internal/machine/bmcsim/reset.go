package bmcsim

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

const maxWaitingResets = 8

type resetType string

const (
	resetOn           resetType = "On"
	resetForceOff     resetType = "ForceOff"
	resetForceRestart resetType = "ForceRestart"
)

// resetTypes has no graceful kinds, as Power cannot ask a machine to shut down.
var resetTypes = []resetType{resetOn, resetForceOff, resetForceRestart}

func (b *BMC) postReset(w http.ResponseWriter, r *http.Request) {
	var request struct{ ResetType resetType }
	if !decode(w, r, &request) {
		return
	}
	if !slices.Contains(resetTypes, request.ResetType) {
		refuse(w, http.StatusBadRequest, "ActionParameterNotSupported", fmt.Sprintf("ResetType must be one of %v.", resetTypes))
		return
	}
	if b.inConflict(request.ResetType) {
		refuse(w, http.StatusConflict, "ResourceInUse", "The system is still being switched off.")
		return
	}
	select {
	case b.resets <- request.ResetType:
		w.WriteHeader(http.StatusNoContent)
	default:
		refuse(w, http.StatusServiceUnavailable, "ServiceTemporarilyUnavailable", "Too many resets are waiting.")
	}
}

func (b *BMC) inConflict(reset resetType) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.conflicts > 0 {
		b.conflicts--
		return true
	}
	if reset == resetForceOff {
		b.conflicts = b.config.Conflicts
	}
	return false
}

func (b *BMC) applyResets() {
	for {
		select {
		case <-b.closed:
			return
		case reset := <-b.resets:
			select {
			case <-b.closed:
				return
			case <-time.After(b.config.Delay):
			}
			err := apply(reset, b.config.Power)
			b.mu.Lock()
			b.fault = err
			b.mu.Unlock()
		}
	}
}

func apply(reset resetType, power Power) error {
	if reset != resetOn && power.IsOn() {
		if err := power.PowerOff(); err != nil {
			return err
		}
	}
	if reset != resetForceOff && !power.IsOn() {
		return power.PowerOn()
	}
	return nil
}
