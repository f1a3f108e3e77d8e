package admission

import (
	"cmp"
	"fmt"
	"net/netip"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/quorum"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func checkHost(view store.View, before, after *api.Host) error {
	if after == nil {
		if holder, _ := record.HolderOf(view, before.Name); holder != nil {
			return forbidden(api.GroupVersion.WithResource("hosts").GroupResource(), before.Name,
				"cluster %s holds it until it is wiped. Shrink or delete the cluster; if the machine is gone for good, run `muster host forget %s`",
				holder.Cluster, before.Name)
		}
		if record.IsUnverified(view, before.Name) {
			return forbidden(api.GroupVersion.WithResource("hosts").GroupResource(), before.Name,
				"it may run a cluster that is newer than the site's backup. See `muster restore review`; if the machine is gone for good, run `muster host forget %s`", before.Name)
		}
		return nil
	}
	var errs field.ErrorList
	address, bmc := field.NewPath("spec", "address"), field.NewPath("spec", "bmc", "address")
	if holder, claim := record.HolderOf(view, after.Name); holder != nil && before != nil && movesAddress(before, after, claim) && !record.HasLostAddress(before) {
		errs = append(errs, field.Forbidden(address, fmt.Sprintf(
			"cannot change while cluster %s holds the host: its certificates and its peers name the address. "+
				"Give the machine the new one, and run `muster host rejoin %s --address %s`", holder.Cluster, after.Name, cmp.Or(after.Spec.Address, "ADDRESS"))))
	}
	if other := record.OtherHostAt(view, after); other != "" {
		errs = append(errs, field.Invalid(address, after.Spec.Address, fmt.Sprintf("host %q has this address; correct one of the two, or delete the other", other)))
	}
	if other := record.OtherHostWithBMC(view, after); other != "" {
		errs = append(errs, field.Invalid(bmc, after.Spec.BMC.Address, fmt.Sprintf("host %q has this BMC; correct one of the two, or delete the other", other)))
	}
	if len(errs) > 0 {
		return apierrors.NewInvalid(api.GroupVersion.WithKind("Host").GroupKind(), after.Name, errs)
	}
	if before != nil && after.Spec.Drain && !before.Spec.Drain {
		// This is no conflict, which a client would take for a stale write and try again.
		if err := quorum.Check(view, api.OutageDrain, after.Name); err != nil {
			return forbidden(api.GroupVersion.WithResource("hosts").GroupResource(), after.Name, "%w to `muster host drain %s`", err, after.Name)
		}
	}
	return nil
}

// movesAddress is false for writing down the address that the host was claimed with.
func movesAddress(before, after *api.Host, claim *record.Claim) bool {
	if before.Spec.Address == after.Spec.Address {
		return false
	}
	wanted, err := netip.ParseAddr(after.Spec.Address)
	return err != nil || len(claim.Addresses) == 0 || claim.Addresses[0].Addr() != wanted
}
