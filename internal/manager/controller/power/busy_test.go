package power

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/manager/record"
)

func TestACycleOutlastsTheConflictsAfterAPowerOff(t *testing.T) {
	s := newSite(t)
	emulator := bmcsim.New(bmcsim.Config{Username: "admin", Password: "secret", Power: &s.machine, Conflicts: 2})
	t.Cleanup(emulator.Close)
	s.addHost("h1", s.serve(emulator.ServeHTTP))
	s.run()
	s.do(api.PowerActionOn, api.PowerOn, 1)
	s.do(api.PowerActionCycle, api.PowerOn, 2)
}

func TestARefusalOfWhatHasHappenedMeanwhileIsNoFailure(t *testing.T) {
	s := newSite(t)
	emulator := bmcsim.New(bmcsim.Config{Username: "admin", Password: "secret", Power: &s.machine})
	t.Cleanup(emulator.Close)
	var resets atomic.Int32
	s.addHost("h1", s.serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			emulator.ServeHTTP(w, r)
			return
		}
		resets.Add(1)
		_ = s.machine.PowerOn()
		w.WriteHeader(http.StatusBadRequest)
	}))
	s.run()
	if s.do(api.PowerActionOn, api.PowerOn, 1); resets.Load() != 1 {
		t.Errorf("%d resets were sent", resets.Load())
	}
}

func TestABusyBMCIsAskedForAMinuteAndNotPastTheDeadline(t *testing.T) {
	var l line
	order := record.PowerOrder{ID: "1", Action: api.PowerActionCycle, Deadline: time.Now().Add(time.Hour)}
	if !l.mayPutOff(order) {
		t.Error("it gives up at once")
	}
	if l.putOffSince = time.Now().Add(-busyPatience); l.mayPutOff(order) {
		t.Error("it goes on after a minute")
	}
	if order.Action = api.PowerActionOn; !l.mayPutOff(order) {
		t.Error("the second half of a cycle has no minute of its own")
	}
	if order.Deadline = time.Now().Add(retryBusy); l.mayPutOff(order) {
		t.Error("it waits for the deadline")
	}
}
