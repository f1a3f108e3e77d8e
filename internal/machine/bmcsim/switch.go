package bmcsim

import (
	"io"
	"sync"
)

// Switch is a Power and a Firmware with no machine behind them. The zero value is off.
type Switch struct {
	mu       sync.Mutex
	on       bool
	boots    int
	override Device
	bootedBy Device
	iso      []byte
}

func locked[T any](s *Switch, field *T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *field
}

func (s *Switch) change(do func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	return nil
}

// IsOn reports the state.
func (s *Switch) IsOn() bool { return locked(s, &s.on) }

// PowerOn switches on, and uses up the override.
func (s *Switch) PowerOn() error {
	return s.change(func() { s.on, s.boots, s.bootedBy, s.override = true, s.boots+1, s.override, "" })
}

// PowerOff switches off.
func (s *Switch) PowerOff() error { return s.change(func() { s.on = false }) }

// Boots counts the calls of PowerOn.
func (s *Switch) Boots() int { return locked(s, &s.boots) }

// BootedBy returns the override that the last boot used.
func (s *Switch) BootedBy() Device { return locked(s, &s.bootedBy) }

// Override returns the device of the next boot.
func (s *Switch) Override() Device { return locked(s, &s.override) }

// SetOverride sets it.
func (s *Switch) SetOverride(device Device) error { return s.change(func() { s.override = device }) }

// ISO returns what is in the CD drive.
func (s *Switch) ISO() []byte { return locked(s, &s.iso) }

// Insert keeps the ISO in memory.
func (s *Switch) Insert(iso io.Reader) error {
	content, err := io.ReadAll(iso)
	if err != nil {
		return err
	}
	return s.change(func() { s.iso = content })
}

// Eject forgets it.
func (s *Switch) Eject() error { return s.change(func() { s.iso = nil }) }
