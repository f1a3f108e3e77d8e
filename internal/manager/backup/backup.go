package backup

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/muster/muster/internal/buildinfo"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Take returns the file of a backup of a live store.
func Take(ctx context.Context, backend kv.Backend, key keyring.Ring) ([]byte, error) {
	b, err := Export(ctx, backend, key)
	if err != nil {
		return nil, err
	}
	return b.Encode(key)
}

func Export(ctx context.Context, backend kv.Backend, key keyring.Ring) (*Backup, error) {
	b := &Backup{Taken: time.Now().UTC().Truncate(time.Second), Muster: buildinfo.Version()}
	var err error
	if b.Image, err = store.Export(ctx, backend); err != nil {
		return nil, err
	}
	inUse, err := b.Image.Keys(store.Options{Kinds: record.Kinds(), Key: key})
	if err != nil {
		return nil, err
	}
	b.Key, b.Releases = inUse.ID(), b.Names(record.Releases.Kind)
	return b, nil
}

// Names returns the keys of the records of one kind, in order.
func (b *Backup) Names(kind *store.Kind) (names []string) {
	for path := range b.Image.Records {
		if name, ok := strings.CutPrefix(path, kind.Name+"/"); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Open checks the seal of a Backup that was Read, and decodes every record.
func (b *Backup) Open(key keyring.Ring) (*store.Snapshot, error) {
	if err := b.CheckKey(key); err != nil {
		return nil, err
	}
	return b.Image.Open(store.Options{Kinds: record.Kinds(), Key: key})
}

// NextEpoch returns what to store.Import for a Backup that was Read: its records, frozen, and with every host unverified.
// They are under the newest of the keys, so that no restore brings one back into use that has been replaced.
func (b *Backup) NextEpoch(key keyring.Ring, now time.Time) (store.Image, error) {
	if err := b.CheckKey(key); err != nil {
		return store.Image{}, err
	}
	// Clients still hold resourceVersions from after the backup, perhaps from an earlier restore of it too. None may come round again,
	// so the revision leaps further than any site could have written in the time.
	image := b.Image
	image.Revision += 1e9 + uint64(max(now.Sub(b.Taken).Microseconds(), 0))
	image, err := image.Amend(store.Options{Kinds: record.Kinds(), Key: key}, func(tx *store.Tx) (err error) {
		if key, err = useNewest(tx, key, b.Key); err != nil {
			return err
		}
		for _, kind := range []*store.Kind{record.Members.Kind, record.Links.Kind, record.BackupFailures.Kind, record.KeyHolders.Kind} {
			for _, name := range b.Names(kind) {
				tx.Delete(kind, name)
			}
		}
		if err := cmp.Or(dropPowerOrders(tx), record.EndInstallOrders(tx)); err != nil {
			return err
		}
		if err := record.SuspendTokens(tx); err != nil {
			return err
		}
		if err := distrustVolumeCounts(tx); err != nil {
			return err
		}
		if err := markHostsUnverified(tx); err != nil {
			return err
		}
		// Logins and kubeconfigs are suspended by being older than the restore, whatever this machine's clock says.
		if now.Before(b.Taken) {
			now = b.Taken.Add(time.Second)
		}
		restore := &record.Restore{
			ObjectMeta: metav1.ObjectMeta{Name: record.SiteName, UID: uuid.NewUUID(), CreationTimestamp: metav1.NewTime(now)},
			Epoch:      1, BackupTaken: metav1.NewTime(b.Taken), BackupRevision: b.Image.Revision, BackupFormat: tx.Format(), Frozen: true, SuspendsLogins: true,
		}
		if earlier := record.Restores.Get(tx, record.SiteName); earlier != nil {
			restore.Epoch += earlier.Epoch
		}
		return record.Restores.Put(tx, restore)
	})
	if err != nil {
		return store.Image{}, err
	}
	return image.Reseal(store.Options{Kinds: record.Kinds(), Key: key})
}

// useNewest ends any replacement of the encryption key that was under way, and returns the keys with the one that is to seal as the newest.
func useNewest(tx *store.Tx, keys keyring.Ring, current string) (keyring.Ring, error) {
	old := record.SiteKeys.Get(tx, record.SiteName)
	if old == nil && (keys.ID() == current || record.AwaitsFormat(tx, record.SiteKeyFormat) != nil) {
		return keys, nil
	}
	retired := keys.IDs()
	if old != nil {
		if retired = append(retired, old.Retired...); slices.Contains(old.Retired, keys.ID()) {
			// The file's lines are out of order.
			keys = keys.With(keys.Find(current))
		}
	}
	slices.Sort(retired)
	return keys, record.SiteKeys.Put(tx, &record.SiteKey{
		ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, Current: keys.ID(),
		Retired: slices.DeleteFunc(slices.Compact(retired), func(id string) bool { return id == keys.ID() }),
	})
}

func dropPowerOrders(tx *store.Tx) error {
	for _, power := range slices.Collect(record.Powers.All(tx)) {
		idle := *power
		idle.Orders = nil
		if err := record.Powers.Put(tx, &idle); err != nil {
			return err
		}
	}
	return nil
}

// distrustVolumeCounts has every node count as holding data until its steward has looked again, and drops the orders to erase
// that may have lapsed since. No Service's address is released before then either.
func distrustVolumeCounts(tx *store.Tx) error {
	for _, allocation := range slices.Collect(record.Allocations.All(tx)) {
		seen := record.Observation{ObjectMeta: metav1.ObjectMeta{Name: allocation.Name}}
		if old := record.Observations.Get(tx, allocation.Name); old != nil {
			seen = *old
		}
		seen.Report.Volumes, seen.Report.Wishes = nil, nil
		if err := cmp.Or(record.Observations.Put(tx, &seen), record.RevokeEraseOrders(tx, allocation)); err != nil {
			return err
		}
	}
	return nil
}

// markHostsUnverified includes the Hosts that had yet to be enrolled, since they may have been by now.
func markHostsUnverified(tx *store.Tx) error {
	for _, host := range slices.Collect(record.Hosts.All(tx)) {
		unverified := &record.UnverifiedHost{ObjectMeta: metav1.ObjectMeta{Name: host.Name}}
		if allocation, claim := record.HolderOf(tx, host.Name); claim != nil && !claim.IsWiping() {
			unverified.Expected = allocation.Name
		}
		if err := record.UnverifiedHosts.Put(tx, unverified); err != nil {
			return err
		}
	}
	return nil
}
