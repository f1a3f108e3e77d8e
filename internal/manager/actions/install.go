package actions

import (
	"cmp"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/machine/bmcaddr"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

func conflict(format string, args ...any) error {
	return route.Errorf(http.StatusConflict, format, args...)
}

// changeInstall runs a change to a host's Install, and stores it.
func (a *Actions) changeInstall(r *http.Request, change func(*store.Tx, *api.Host, *record.Install) error) (route.None, error) {
	name := r.PathValue("name")
	return route.None{}, a.Store.Update(r.Context(), func(tx *store.Tx) error {
		host := record.Hosts.Get(tx, name)
		switch waits := record.AwaitsFormat(tx, record.Installs.Since); {
		case host == nil:
			return route.Errorf(http.StatusNotFound, "there is no host %.80q; `muster get hosts` lists them", name)
		case waits != nil:
			return conflict("host %q cannot be installed yet: %v", name, waits)
		case record.Frozen(tx) || record.IsUnverified(tx, name):
			return conflict("host %q may have been given data since the backup that the site was restored from. See `muster restore review`", name)
		}
		install := record.EditInstall(tx, name)
		if err := change(tx, host, install); err != nil {
			return err
		}
		return cmp.Or(record.Installs.Put(tx, install), showOrder(tx, host, install))
	})
}

// showOrder marks the Host in the order's own transaction, so that whoever waits for the order never sees the last one's outcome.
func showOrder(tx *store.Tx, host *api.Host, install *record.Install) error {
	if !install.IsUnderWay() || install.Order.Attempts > 0 {
		return nil
	}
	host = host.DeepCopy()
	record.SetCondition(&host.Status.Conditions, metav1.Condition{Type: api.HostInstalled, Status: metav1.ConditionFalse, Reason: api.ReasonProgressing, Message: "waiting to boot"})
	return record.Hosts.Put(tx, host)
}

// Accept makes a discovered machine one of the site's. Nothing is written to it yet.
func (a *Actions) Accept(r *http.Request, _ route.None) (route.None, error) {
	return a.changeInstall(r, func(tx *store.Tx, host *api.Host, install *record.Install) error {
		if !install.Discovered {
			return nil
		}
		install.Discovered = false
		return record.AddEvent(tx, "Host", host, record.Event{Reason: "Accepted", Message: auth.CallerOf(r.Context()).Name + " accepted the host"})
	})
}

// Install orders a free host installed. For a host in a cluster, it only takes up a reinstall that has failed.
func (a *Actions) Install(r *http.Request, request api.InstallRequest) (route.None, error) {
	return a.changeInstall(r, func(tx *store.Tx, host *api.Host, install *record.Install) error {
		old := cmp.Or(install.Order, &record.InstallOrder{})
		if _, claim := record.HolderOf(tx, host.Name); claim != nil && claim.UID == old.Claim && request == (api.InstallRequest{}) {
			switch {
			case old.Failure == "":
			// It serves again, so the rollout must drain it anew, and see that the cluster can spare it.
			case record.IsConnected(host):
				install.Withdraw(tx)
			default:
				install.Replace(tx, &record.InstallOrder{Image: old.Image, Claim: old.Claim, Cause: old.Cause, Attended: true, Attempt: record.NewAttempt()})
			}
			return nil
		}
		install.Chosen = cmp.Or(request.Image, install.Chosen)
		image := cmp.Or(request.Image, record.ImageFor(tx, host))
		foreign := lifecycle.StateOf(host) == lifecycle.HostForeign && record.QuarantinedBy(tx, host.Name) == ""
		switch {
		case image == "":
			return conflict("no image is named for host %q. Give --image, or set provisioning.image in the SiteConfig; `muster get images` lists them", host.Name)
		case request.Erase:
		case old.Erase || old.Quarantined || foreign:
			return conflict("host %q may hold a tenant's data. To erase every local disk and install it, run `muster host install %[1]s --erase`", host.Name)
		case install.Target == nil && record.Identities.Get(tx, host.Name) != nil:
			return conflict("host %q runs a system that Muster did not install. To erase every local disk and install it, run `muster host install %[1]s --erase`", host.Name)
		}
		return order(r, tx, host, install, record.InstallOrder{Image: image, Erase: request.Erase})
	})
}

// Erase orders every local disk of a free host erased, and the host switched off.
func (a *Actions) Erase(r *http.Request, _ route.None) (route.None, error) {
	return a.changeInstall(r, func(tx *store.Tx, host *api.Host, install *record.Install) error {
		return order(r, tx, host, install, record.InstallOrder{Erase: true})
	})
}

// order leaves alone an order that is under way and does all that the new one would.
func order(r *http.Request, tx *store.Tx, host *api.Host, install *record.Install, wanted record.InstallOrder) error {
	allocation, claim := record.HolderOf(tx, host.Name)
	switch old := install.Order; {
	case install.Discovered:
		return conflict("host %q was discovered, and is not written to before `muster host accept %[1]s`", host.Name)
	case claim != nil && !claim.IsWiping():
		return conflict("host %q is in cluster %s. To reinstall it there, set its group's image; to take it out, run `muster host replace %[1]s`", host.Name, allocation.Cluster)
	// Its agent may have found volumes that no order has given up.
	case claim != nil && record.IsConnected(host):
		return conflict("host %q is being wiped of cluster %s; `muster describe host %[1]s` shows how far that is", host.Name, allocation.Cluster)
	case claim != nil && (!wanted.Erase || host.Spec.BMC == nil):
		return conflict("host %q has left cluster %s while silent. Bring it back to be wiped, or if it has a BMC, run `muster host install %[1]s --erase`", host.Name, allocation.Cluster)
	case install.IsUnderWay() && old.Claim == "" && old.Image == wanted.Image && (old.Erase || old.Erased || !wanted.Erase):
		return nil
	case host.Spec.BMC == nil && len(record.NamedCards(host)) == 0:
		return conflict("host %q has no way to boot the installer. Set its spec.bmc, or its spec.boot.mac if you boot it by hand", host.Name)
	case hasIPMI(host) && len(record.NamedCards(host)) == 0:
		return conflict("host %q has an IPMI BMC, which does not tell its network cards. Set its spec.boot.mac", host.Name)
	}
	if err := record.CanInstall(tx, wanted.Image); err != nil {
		return conflict("host %q: %v", host.Name, err)
	}
	if claim != nil {
		if err := record.WriteOff(tx, allocation, host.Name); err != nil {
			return err
		}
	}
	if err := record.EndBoot(tx, host); err != nil {
		return err
	}
	wanted.Cause, wanted.Attended, wanted.Attempt = auth.CallerOf(r.Context()).Name+" ordered it", true, record.NewAttempt()
	// After a failed erase, an administrator has seen which disks are missing.
	if old := install.Order; wanted.Erase && (old == nil || !old.Quarantined || old.Attempt.Step != protocol.StepErasing) {
		wanted.Known = install.KnownDisks(host)
	}
	install.Withdraw(tx)
	install.Order = &wanted
	said := "the host erased"
	if wanted.Image != "" {
		said = fmt.Sprintf("image %s installed (erase: %t)", wanted.Image, wanted.Erase)
	}
	return record.AddEvent(tx, "Host", host, record.Event{Reason: "InstallOrdered", Message: auth.CallerOf(r.Context()).Name + " ordered " + said})
}

func hasIPMI(host *api.Host) bool {
	if host.Spec.BMC == nil {
		return false
	}
	address, err := bmcaddr.Parse(host.Spec.BMC.Address)
	return err == nil && address.Protocol == bmcaddr.IPMI
}

// CancelInstall withdraws an order. What it has written stays written, and a host that was not erased still goes to no other tenant.
func (a *Actions) CancelInstall(r *http.Request, _ route.None) (route.None, error) {
	return a.changeInstall(r, func(tx *store.Tx, host *api.Host, install *record.Install) error {
		switch order := install.Order; {
		case order == nil:
			return nil
		case order.Quarantined:
			return conflict("host %q stays in quarantine until it is erased. Run `%s`, or delete the Host", host.Name, install.Again())
		case order.Claim != "" && order.Failure == "" && order.Attempts > 0:
			return conflict("host %q is being reinstalled for its cluster, and would be left without a system. Wait for that to end", host.Name)
		}
		err := record.EndBoot(tx, host)
		install.Withdraw(tx)
		return cmp.Or(err, record.AddEvent(tx, "Host", host, record.Event{Reason: "InstallCancelled", Message: auth.CallerOf(r.Context()).Name + " withdrew the order"}))
	})
}
