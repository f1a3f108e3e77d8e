package meter

import "time"

// Admit runs the checks of a write inside its transaction, and charges their duration as Work does. It never waits, since all other writes would too.
func (m *Meter) Admit(check func() error) error {
	if m == nil {
		return check()
	}
	// Many requests can have got this far before the first of them is charged.
	if m.written.Tokens() < -writtenAtOnce/4 {
		return m.refuse("sends writes that take too long to check; slow down")
	}
	defer func(began time.Time) { spend(m.written, int(time.Since(began).Seconds()*workPerSecond)) }(time.Now())
	return check()
}
