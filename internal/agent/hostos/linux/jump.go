//go:build linux

package linux

func (r *run) jumpDuties() []*duty { return nil }
