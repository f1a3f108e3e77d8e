package record

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// TokenID is that of the join token which the attempt's installer gets.
func (a Attempt) TokenID() string { return strings.ToLower(a.ID[:8]) }

// ImageFor returns the Image that a free host is installed with unless an order names another, or "".
func ImageFor(view store.View, host *api.Host) string {
	site := cmp.Or(SiteConfigs.Get(view, api.SiteConfigName), &api.SiteConfig{})
	return cmp.Or(host.Spec.OS.Image, EditInstall(view, host.Name).Chosen, site.Spec.Provisioning.Image, InstalledImage(view, host.Name))
}

// orderEraseOnLeaving is for the transaction that frees a host, so that none is ever Available in between.
func orderEraseOnLeaving(tx *store.Tx, allocation *Allocation, claim Claim) error {
	install, host := EditInstall(tx, claim.Host), Hosts.Get(tx, claim.Host)
	if host == nil || install.Target == nil || claim.IsStandby() || TrustsWipes(tx) {
		return nil
	}
	// A mistyped name must not keep a tenant's data on the disks.
	image := ImageFor(tx, host)
	if Images.Get(tx, image) == nil {
		image = InstalledImage(tx, host.Name)
	}
	install.Replace(tx, &InstallOrder{Image: image, Erase: true, Known: install.KnownDisks(host), Cause: "it left cluster " + allocation.Cluster, Attempt: NewAttempt()})
	install.Installer = ""
	return Installs.Put(tx, install)
}

// KnownDisks adds the disks that the host reported before its last claim to those that it was installed with.
func (i *Install) KnownDisks(host *api.Host) []api.Disk {
	later := slices.DeleteFunc(localDisks(host.Status.Facts), func(d api.Disk) bool { return slices.ContainsFunc(i.Disks, d.IsSame) })
	return slices.Concat(i.Disks, later)
}

func localDisks(facts api.HostFacts) []api.Disk {
	return slices.DeleteFunc(slices.Clone(facts.Disks), func(d api.Disk) bool { return !d.IsLocal() })
}

// Replace puts another order, or none, in the place of the present one. Whoever has that one's join token can use it no more.
func (i *Install) Replace(tx *store.Tx, order *InstallOrder) {
	if i.Order != nil {
		Tokens.Delete(tx, i.Order.Attempt.TokenID())
	}
	i.Order = order
}

// DropNewIdentity shuts out a system that the order has enrolled, and that was never heard to be installed.
func (i *Install) DropNewIdentity(tx *store.Tx) {
	if i.Order != nil && i.Order.Claim == "" && i.OS == nil && i.Target != nil {
		Identities.Delete(tx, i.Name)
	}
}

// Withdraw removes the order. Its installer stays the host's only if it is still running, and nobody else has claimed to be it.
func (i *Install) Withdraw(tx *store.Tx) {
	if i.Order != nil && (i.Order.Attempt.Contested || i.Order.Attempt.Step == protocol.StepEntering) {
		i.Installer = ""
	}
	i.DropNewIdentity(tx)
	i.Replace(tx, nil)
}

// Again returns the command that gives the order anew.
func (i *Install) Again() string {
	switch order := i.Order; {
	case order.Image == "":
		return "muster host erase " + i.Name
	case order.Claim == "" && (order.Erase || order.Quarantined):
		return "muster host install " + i.Name + " --erase"
	}
	return "muster host install " + i.Name
}

// Fail ends the order.
func (i *Install) Fail(tx *store.Tx, host *api.Host, why string) error {
	i.Order.Failure, i.Order.Attempt.Token = message(why), ""
	Tokens.Delete(tx, i.Order.Attempt.TokenID())
	i.DropNewIdentity(tx)
	return AddEvent(tx, "Host", host, Event{Warning: true, Reason: "InstallFailed", Message: why})
}

// FailContested ends an order that two machines have claimed, both of which are alive.
func (i *Install) FailContested(tx *store.Tx, host *api.Host) error {
	i.Order.Quarantined, i.Installer = true, ""
	return i.Fail(tx, host, fmt.Sprintf("two machines claimed to be host %s as it booted. Have an administrator find the one that has forged or shares its MAC, and then run `%s`", host.Name, i.Again()))
}

// ClearHistory is for a host whose disks have all been erased.
func ClearHistory(tx *store.Tx, host string) error {
	history := HostHistories.Get(tx, host)
	if history == nil || history.Served == nil {
		return nil
	}
	cleared := *history
	cleared.Served = nil
	return HostHistories.Put(tx, &cleared)
}

// HearOfInstall ends an order on the word of the system that its present attempt has written. Nothing else means installed.
func HearOfInstall(tx *store.Tx, host *api.Host, attemptID string, facts api.HostFacts) error {
	if stored := Installs.Get(tx, host.Name); !stored.IsUnderWay() || stored.Order.Attempt.ID != attemptID {
		return nil
	}
	install := EditInstall(tx, host.Name)
	order := install.Order
	if step := order.Attempt.Step; step != protocol.StepConfiguring && step != protocol.StepEntering {
		return nil
	}
	if order.Attempt.Contested {
		return cmp.Or(install.FailContested(tx, host), Installs.Put(tx, install))
	}
	// Once enrolled, the machine has inherited its past under any other name, and that is erased too.
	if order.Erased {
		if err := ClearHistory(tx, host.Name); err != nil {
			return err
		}
	}
	if order.Claim == "" {
		install.Disks = localDisks(facts)
	}
	install.Replace(tx, nil)
	install.OS = &api.InstalledOS{Image: order.Image, Disk: install.Target.Disk, Time: metav1.Now().Rfc3339Copy(), FirmwareBoots: order.Boots}
	install.Installer, install.Uplink, install.Facts = "", protocol.Uplink{}, nil
	return cmp.Or(Installs.Put(tx, install), AddEvent(tx, "Host", host, Event{Reason: "Installed", Message: "runs image " + order.Image}))
}

// EndInstallOrders is for a backup that is being restored. Its hosts may have been installed and given data since.
func EndInstallOrders(tx *store.Tx) error {
	for _, stored := range slices.Collect(Installs.All(tx)) {
		install := EditInstall(tx, stored.Name)
		install.Replace(tx, nil)
		install.Installer = ""
		if err := Installs.Put(tx, install); err != nil {
			return err
		}
	}
	return nil
}

// DropDiscovered removes the discovered Hosts that turn out to be a known one.
func DropDiscovered(tx *store.Tx, known string, macs []string) {
	for _, mac := range macs {
		for _, install := range InstallsWith(tx, mac) {
			if install.Discovered && install.Name != known {
				Hosts.Delete(tx, install.Name)
				ForgetMachine(tx, install.Name)
			}
		}
	}
}

// ForgetMachine removes the records that go with a Host.
func ForgetMachine(tx *store.Tx, host string) {
	Identities.Delete(tx, host)
	if Installs.Get(tx, host) != nil {
		EditInstall(tx, host).Replace(tx, nil)
		Installs.Delete(tx, host)
	}
}
