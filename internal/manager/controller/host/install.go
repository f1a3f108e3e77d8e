package host

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// describeInstall shows what Muster has written to a host, and what it is writing.
func describeInstall(view store.View, host *api.Host) {
	status, install := &host.Status, cmp.Or(record.Installs.Get(view, host.Name), &record.Install{})
	status.OS, status.LastErase = install.OS, install.LastErase
	if install.Facts != nil && record.Identities.Get(view, host.Name) == nil {
		status.Facts = *install.Facts
	}
	switch order := install.Order; {
	case order == nil && install.OS == nil:
		meta.RemoveStatusCondition(&status.Conditions, api.HostInstalled)
	case order == nil:
		setCondition(host, api.HostInstalled, true, api.ReasonReady, "")
	case order.Failure != "":
		setCondition(host, api.HostInstalled, false, api.ReasonInstallFailed, order.Failure)
	default:
		progress := progressOf(host, order)
		setCondition(host, api.HostInstalled, false, api.ReasonProgressing, cmp.Or(progress.Problem, progress.Step))
	}
}

func progressOf(host *api.Host, order *record.InstallOrder) *api.HostProgress {
	attempt := order.Attempt
	progress := &api.HostProgress{Step: string(attempt.Step), Problem: cmp.Or(order.Failure, attempt.Waiting)}
	switch attempt.Stage {
	case record.StageOrdered:
		progress.Step = "waiting to boot"
	case record.StageStopping:
		progress.Step = "switching off"
	case record.StageStarting:
		progress.Step = "switching on"
	case record.StageBooting:
		progress.Step = "booting the installer from the network"
		if attempt.Method == api.BootMedia {
			progress.Step = "booting the installer from virtual media"
		} else if host.Spec.BMC == nil {
			progress.Step = "waiting for someone to boot it from the network, since it has no BMC"
		}
	case record.StageRunning:
		if progress.Step = cmp.Or(progress.Step, "the installer is starting"); attempt.Percent > 0 {
			progress.Step += fmt.Sprintf(", %d%%", attempt.Percent)
		}
		if attempt.Detail != "" {
			progress.Step += " (" + attempt.Detail + ")"
		}
	case record.StageRestarting:
		progress.Step = "starting the new system again, through the firmware"
	case record.StageEntering:
	}
	if order.Attempts > 1 {
		progress.Step += fmt.Sprintf("; attempt %d", order.Attempts)
	}
	return progress
}

// awaitedAgent says how a host without an agent gets one.
func awaitedAgent(view store.View, host *api.Host) string {
	enrol := "no agent has joined under this name; have an administrator run `muster host enroll " + cmp.Or(host.Spec.Address, "ADDRESS") + "` for the machine"
	switch install := cmp.Or(record.Installs.Get(view, host.Name), &record.Install{}); {
	case install.Order != nil:
		return "its agent joins once the install is done"
	case install.Discovered:
		return "the machine booted from the network unasked; if it is the site's, have an administrator run `muster host accept " + host.Name + "`"
	case host.Spec.BMC != nil || host.Spec.Boot.MAC != "":
		return enrol + ", or if that has no system yet, have an administrator run `muster host install " + host.Name + "`"
	}
	return enrol
}
