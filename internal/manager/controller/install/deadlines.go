package install

import (
	"cmp"
	"fmt"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// watchInstaller starts again after a power cut, and after a step that has hung.
func (s *step) watchInstaller() error {
	attempt := s.attempt()
	doing, patience := cmp.Or(string(attempt.Step), "starting"), 3*s.BootTimeout
	if attempt.Step == protocol.StepErasing {
		// Overwriting a hundredth of a large spinning disk takes half an hour.
		patience *= 2
	}
	switch {
	case s.isOverdue(attempt.Heard, record.InstallerSilence(s.BootTimeout)):
		return s.retry("the installer fell silent while " + doing)
	case s.isOverdue(attempt.Moved, patience):
		return s.retry(fmt.Sprintf("the installer got no further in %s while %s (%s)", patience, doing, cmp.Or(attempt.Detail, "it says no more")))
	}
	return nil
}

// awaitSystem gives a system that does not come up one more boot, through the firmware.
func (s *step) awaitSystem() error {
	attempt, patience := s.attempt(), s.BootTimeout
	if attempt.Kexec {
		patience /= 2
	}
	switch {
	case !s.isOverdue(attempt.Since, patience):
		return nil
	case attempt.Contested:
		return s.retry("a second installer appeared, and the first one's system did not come up")
	case attempt.Stage == record.StageRestarting || s.host.Spec.BMC == nil:
		s.install.NoKexec = s.install.NoKexec || attempt.Kexec
		return s.fail("the image was written, but its agent did not report within %s. Have an administrator see on the machine's console whether it boots from that disk and reaches a manager, and then run `%s`",
			patience, s.install.Again())
	}
	said := "the new system did not report within " + patience.String()
	if attempt.Kexec {
		s.install.NoKexec, attempt.Kexec, said = true, false, said+" of kexec, which this host will do without"
	}
	s.install.Order.Boots++
	s.enter(record.StageRestarting)
	return cmp.Or(
		record.OrderInstallPower(s.tx, s.host, attempt.ID, api.PowerActionCycle),
		record.AddEvent(s.tx, "Host", s.host, record.Event{Warning: true, Reason: "InstallRetried", Message: said + "; cycling its power"}),
	)
}
