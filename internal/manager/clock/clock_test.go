package clock

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// machine has a clock that can be set, beside the true time.
type machine struct {
	*Guard
	uptime, wrong time.Duration
}

func (m *machine) truth() time.Time { return time.Unix(1_800_000_000, 0).Add(m.uptime) }

func newMachine(wrong time.Duration) *machine {
	m := &machine{wrong: wrong}
	m.Guard = newGuard(func() (time.Time, time.Duration) { return m.truth().Add(m.wrong), m.uptime })
	return m
}

func (m *machine) hear(offsets ...time.Duration) {
	for i, offset := range offsets {
		m.Heard(fmt.Sprint("h", i), m.truth().Add(offset))
	}
}

func TestWhoCanVouchForAJump(t *testing.T) {
	const jump = 3 * time.Hour
	for name, c := range map[string]struct {
		hosts, managers []time.Duration
		later           time.Duration
		alone, believed bool
	}{
		"hosts that kept their time":          {hosts: []time.Duration{0, 0, 0}, alone: true},
		"half of the hosts":                   {hosts: []time.Duration{jump, 0}},
		"most of the hosts":                   {hosts: []time.Duration{jump, jump, 0}, believed: true},
		"hosts that were heard long ago":      {hosts: []time.Duration{0}, later: time.Hour, alone: true, believed: true},
		"nobody, though there are managers":   {},
		"all hosts, against a manager":        {hosts: []time.Duration{jump, jump}, managers: []time.Duration{0}},
		"a manager, against all hosts":        {hosts: []time.Duration{0, 0}, managers: []time.Duration{0, jump}, believed: true},
		"nobody, as the manager is all alone": {alone: true, believed: true},
	} {
		m := newMachine(0)
		m.hear(c.hosts...)
		m.uptime = time.Second + c.later
		_ = m.Check()
		m.wrong = jump
		if err := m.Check(); err == nil || !strings.Contains(err.Error(), "forward by 3h") {
			t.Errorf("%s: after the jump: %v", name, err)
		}
		var managers []time.Time
		for _, offset := range c.managers {
			managers = append(managers, m.truth().Add(offset))
		}
		if settled := m.Settle(managers, c.alone); settled != c.believed || (m.Check() == nil) != c.believed {
			t.Errorf("%s: believed is %t, with %v", name, settled, m.Check())
		}
	}
}

func TestAClockThatComesBackHoldsUntilItIsSettled(t *testing.T) {
	m := newMachine(0)
	m.hear(0)
	m.wrong = -24 * time.Hour
	if m.Check() == nil || m.Settle(nil, true) {
		t.Fatal("a day back is believed")
	}
	if m.wrong = time.Second; m.Check() == nil {
		t.Error("what was worked out during the jump may be stored")
	}
	if !m.Settle(nil, true) || m.Check() != nil {
		t.Error("the clock is back, and not believed")
	}
}

func TestNeitherDriftNorHostsCauseAHold(t *testing.T) {
	m := newMachine(0)
	m.hear(time.Hour, time.Hour, time.Hour)
	for range 100 {
		m.uptime, m.wrong = m.uptime+time.Hour, m.wrong+30*time.Second
		if err := m.Check(); err != nil {
			t.Fatal(err)
		}
	}
}
