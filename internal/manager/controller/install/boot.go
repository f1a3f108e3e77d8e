package install

import (
	"cmp"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"reflect"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/membership/roster"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/text"
)

// begin does nothing to the machine until all that it needs is there.
func (s *step) begin() error {
	order, attempt := s.install.Order, s.attempt()
	if err := record.CanInstall(s.tx, order.Image); err != nil {
		attempt.Waiting = err.Error()
		return nil
	}
	// A BMC that has just failed is given a rest.
	if order.Attempts > 1 && time.Since(attempt.Since) < s.BootTimeout/40 {
		return nil
	}
	switch order.Attempts++; {
	case s.installerWaits():
		s.enter(record.StageRunning)
		attempt.Heard, attempt.Moved = attempt.Since, attempt.Since
		return nil
	case s.host.Spec.BMC != nil:
		s.install.Installer, s.install.BootedBy = "", s.host.Spec.BMC.Address
		s.enter(record.StageStopping)
		return record.OrderInstallPower(s.tx, s.host, attempt.ID, api.PowerActionOff)
	case !order.Attended:
		return s.fail("host %s has no BMC, so Muster cannot make sure that it boots through its firmware. Have an administrator switch it off, run `%s`, and boot it from the network", s.host.Name, s.install.Again())
	}
	s.install.Installer, s.install.BootedBy = "", ""
	if ok, err := s.chooseMethod(record.PowerOrder{}); !ok {
		return err
	}
	order.Boots++
	s.enter(record.StageBooting)
	return nil
}

// installerWaits reports whether an installer runs already, on the machine that the Host now names and with the network that it now has.
func (s *step) installerWaits() bool {
	install, spec := s.install, s.host.Spec
	return install.Installer != "" && reflect.DeepEqual(install.Uplink, record.UplinkOf(s.host)) &&
		(install.BootedBy == "" || spec.BMC != nil && spec.BMC.Address == install.BootedBy) &&
		(spec.Boot.MAC == "" || slices.Contains(install.MACs, api.CanonicalMAC(spec.Boot.MAC)))
}

// power returns the attempt's power order once that has worked. If it has not, the attempt is over.
func (s *step) power(action api.PowerAction, doing string) (*record.PowerOrder, error) {
	order, err := record.TakeInstallPower(s.tx, s.host.Name, s.attempt().ID, action)
	switch {
	case err != nil:
		return nil, err
	case order == nil:
		return nil, s.retry("the host's BMC was removed before it could " + doing)
	case order.Failure != "":
		// The cause quotes the BMC, and tenants read this.
		return nil, s.retry(fmt.Sprintf("the BMC did not %s, and `muster describe host %s` tells an administrator why", doing, s.host.Name))
	case !order.Finished():
		return nil, nil
	}
	return order, nil
}

func (s *step) awaitOff() error {
	off, err := s.power(api.PowerActionOff, "switch the machine off")
	if off == nil {
		return err
	}
	if bmc := s.host.Spec.BMC; bmc == nil || bmc.Address != s.install.BootedBy {
		return s.retry("the host's BMC was changed")
	}
	if ok, err := s.chooseMethod(*off); !ok {
		return err
	}
	s.install.Order.Boots++
	s.attempt().Token = rand.Text()
	s.enter(record.StageStarting)
	return record.OrderInstallPower(s.tx, s.host, s.attempt().ID, record.PowerActionBoot)
}

// chooseMethod takes what the BMC has said of the machine. It fails the order if there is no way to boot.
func (s *step) chooseMethod(told record.PowerOrder) (ok bool, err error) {
	attempt, again := s.attempt(), s.install.Again()
	if named := api.CanonicalMAC(s.host.Spec.Boot.MAC); named != "" {
		s.install.MACs = []string{named}
	} else {
		s.install.MACs = slices.Compact(slices.Sorted(slices.Values(append(record.NamedCards(s.host), told.Cards...))))
	}
	record.DropDiscovered(s.tx, s.host.Name, s.install.MACs)
	if other := cmp.Or(record.OtherHostWithCards(s.tx, s.host.Name, told.Cards), record.OtherHostWithCards(s.tx, s.host.Name, s.install.MACs)); other != "" {
		s.install.MACs = nil
		return false, s.fail("host %s has the network cards of host %s, so both are one machine. Correct spec.bmc, or delete one of them", s.host.Name, other)
	}
	if attempt.Method = cmp.Or(s.host.Spec.Boot.Method, api.BootNetwork); s.host.Spec.Boot.Method == "" && told.HasMedia {
		attempt.Method = api.BootMedia
	}
	switch servers := record.BootServers(s.tx); {
	case attempt.Method == api.BootMedia && !told.HasMedia:
		return false, s.fail("host %s has no BMC with virtual media, or does not boot by UEFI. Have an administrator set its spec.boot.method to network, and run `%s`", s.host.Name, again)
	case attempt.Method == api.BootNetwork && len(s.install.MACs) == 0:
		return false, s.fail("no BMC tells which network cards host %s has. Have an administrator set its spec.boot.mac, and run `%s`", s.host.Name, again)
	case len(servers) == 0:
		return false, s.retry("the last manager with --boot-listen has left")
	case attempt.Method == api.BootMedia:
		attempt.MediaServer = servers[mathrand.N(len(servers))]
	}
	return true, nil
}

// awaitOn opens the window only if it was Muster that switched the machine on.
func (s *step) awaitOn() error {
	on, err := s.power(record.PowerActionBoot, "boot the installer")
	if on != nil {
		s.enter(record.StageBooting)
	}
	return err
}

// awaitInstaller closes the window on time even for a manager that has just begun, since anyone on the network may use it.
func (s *step) awaitInstaller() error {
	managers := text.List(roster.Addresses(s.tx))
	switch attempt := s.attempt(); {
	case attempt.Method == api.BootMedia && !slices.Contains(record.BootServers(s.tx), attempt.MediaServer):
		return s.retry("the manager at " + attempt.MediaServer + " left while it served the virtual media")
	case time.Now().Before(attempt.Until):
		return nil
	case attempt.Method == api.BootMedia:
		return s.retry(fmt.Sprintf("the installer did not report within %s; check that the BMC reaches %s, that the machine boots by UEFI, and that its network reaches a manager at %s", s.BootTimeout, attempt.MediaServer, managers))
	}
	return s.retry(fmt.Sprintf("the installer did not report within %s; check that the machine boots from the network by one of %v, gets an address, and reaches a manager at %s", s.BootTimeout, s.install.MACs, managers))
}
