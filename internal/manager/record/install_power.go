package record

import (
	"cmp"
	"crypto/rand"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

func editPower(view store.View, host string) *Power {
	power := *cmp.Or(Powers.Get(view, host), &Power{ObjectMeta: metav1.ObjectMeta{Name: host}})
	power.Orders = slices.Clone(power.Orders)
	return &power
}

// OrderInstallPower gives a host's BMC an order for an attempt, in place of those of earlier attempts. A host without a BMC gets none.
func OrderInstallPower(tx *store.Tx, host *api.Host, attempt string, action api.PowerAction) error {
	if host.Spec.BMC == nil {
		return nil
	}
	power := editPower(tx, host.Name)
	power.Orders = slices.DeleteFunc(power.Orders, func(o PowerOrder) bool { return o.Attempt != "" && o.Attempt != attempt })
	power.Orders = append(power.Orders, PowerOrder{
		ID: rand.Text(), Action: action, Attempt: attempt, BMC: host.Spec.BMC.Address, Deadline: time.Now().Add(2 * PowerOrderLifetime),
	})
	return Powers.Put(tx, power)
}

// TakeInstallPower returns an attempt's order, or nil. One that is finished is removed.
func TakeInstallPower(tx *store.Tx, host, attempt string, action api.PowerAction) (*PowerOrder, error) {
	power := editPower(tx, host)
	i := slices.IndexFunc(power.Orders, func(o PowerOrder) bool { return o.Attempt == attempt && o.Action == action })
	if i < 0 {
		return nil, nil
	}
	order := power.Orders[i]
	if !order.Finished() {
		return &order, nil
	}
	power.Orders = slices.Delete(power.Orders, i, i+1)
	return &order, Powers.Put(tx, power)
}

// EndBoot has the BMC eject the installer's media and clear its override, if the stored attempt may have left either.
func EndBoot(tx *store.Tx, host *api.Host) error {
	install := Installs.Get(tx, host.Name)
	if !install.IsUnderWay() || !install.Order.Attempt.IsOffered() {
		return nil
	}
	return OrderInstallPower(tx, host, install.Order.Attempt.ID, PowerActionEndBoot)
}

// IsOffered reports whether the machine has been told to boot the installer, and no installer has reported.
func (a Attempt) IsOffered() bool { return a.Stage == StageStarting || a.Stage == StageBooting }

// InstallerSilence is how long an installer may go unheard. Its reports are stored a few times within that.
func InstallerSilence(bootTimeout time.Duration) time.Duration { return bootTimeout / 10 }
