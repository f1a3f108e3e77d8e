package bmcsim

import "sync/atomic"

// Switch is a Power with no machine behind it. The zero value is off.
type Switch struct {
	on    atomic.Bool
	boots atomic.Int64
}

// IsOn reports the state.
func (s *Switch) IsOn() bool { return s.on.Load() }

// PowerOn switches on.
func (s *Switch) PowerOn() error {
	s.boots.Add(1)
	s.on.Store(true)
	return nil
}

// PowerOff switches off.
func (s *Switch) PowerOff() error {
	s.on.Store(false)
	return nil
}

// Boots counts the calls of PowerOn.
func (s *Switch) Boots() int { return int(s.boots.Load()) }
