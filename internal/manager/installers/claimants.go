package installers

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// isOpen reports whether the window after an attempt's power-on is.
func isOpen(install *record.Install) bool { return time.Now().Before(install.Order.Attempt.Until) }

// meet deals with an installer that speaks for no host. The first to come in an attempt's window gets it, and any other contests it.
func meet(tx *store.Tx, report protocol.InstallerReport) error {
	stored := dueByToken(tx, report.Token)
	if report.Token == "" {
		stored = dueByMAC(tx, report.MAC)
	}
	switch {
	// One that has had an order is left over from an earlier attempt.
	case report.Facts == nil || report.Order != "":
		return nil
	case stored == nil && report.Token == "":
		return discover(tx, report)
	// A MAC alone is known to every tenant that the host has had.
	case stored == nil || stored.Order.Attempt.Token != report.Token || !isOpen(stored) || stored.Order.Attempt.Contested:
		return nil
	}
	install, host := record.EditInstall(tx, stored.Name), record.Hosts.Get(tx, stored.Name)
	// One without a token may have been waiting since before the Host had its network, and would install that which it booted with.
	if report.Token == "" && !reflect.DeepEqual(report.Uplink, record.UplinkOf(host)) {
		return nil
	}
	attempt := &install.Order.Attempt
	if attempt.Stage != record.StageBooting {
		// The machine may only have lost its power and booted again. Which it is shows when the first is heard again, or is not.
		attempt.Contested = true
		record.Tokens.Delete(tx, attempt.TokenID())
		install.DropNewIdentity(tx)
		return record.Installs.Put(tx, install)
	}
	if err := record.EndBoot(tx, host); err != nil {
		return err
	}
	if why := otherMachine(tx, host, report); why != "" {
		return cmp.Or(install.Fail(tx, host, why), record.Installs.Put(tx, install))
	}
	now := time.Now()
	attempt.Stage, attempt.Since, attempt.Heard, attempt.Moved = record.StageRunning, now, now, now
	install.Installer, install.Uplink, install.Facts = hashOf(report.Secret), report.Uplink, report.Facts
	return record.Installs.Put(tx, install)
}

// otherMachine says why a machine is evidently not the host, as when a BMC's address is in the wrong row of a spreadsheet.
func otherMachine(view store.View, host *api.Host, report protocol.InstallerReport) string {
	var cards []string
	for _, nic := range report.Facts.NICs {
		cards = append(cards, nic.MAC)
	}
	for _, named := range record.NamedCards(host) {
		if !slices.Contains(cards, named) {
			return fmt.Sprintf("the machine that booted has no card %s, only %v, and nothing was written. Correct the spec.boot, spec.network or spec.bmc of host %s", named, cards, host.Name)
		}
	}
	if other := record.OtherHostWithCards(view, host.Name, cards); other != "" {
		return fmt.Sprintf("the machine that booted is host %s, and nothing was written. Correct the spec.bmc of host %s", other, host.Name)
	}
	if enrolled := record.Identities.Get(view, host.Name); enrolled != nil {
		if why := enrolled.Hardware.Differs(protocol.Hardware{MACs: cards}); why != "" {
			return fmt.Sprintf("the machine that booted is not host %s: %s. Nothing was written. Correct its spec.bmc, or if the machine was exchanged, delete the Host and apply it anew", host.Name, why)
		}
	}
	return ""
}
