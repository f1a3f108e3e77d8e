// Package siteca replaces and revokes the credentials that come from the site's own CA.
//
// A rotation's first transaction makes the new CA, has the old one sign it, and drops the old key. Managers then serve
// with that bridge, so every client still verifies them. The rest is waiting until the old CA's client certificates can end.
package siteca

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/membership/peer"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/text"
)

const (
	// mostFormer is how many rotations a client can miss. Each adds a certificate to every handshake.
	mostFormer = 8
	lookEvery  = time.Second
	askTimeout = 5 * time.Second
	EnvoysPath = peer.Prefix + "old-envoys"
)

// Rotator takes a rotation through its steps. It owns record.Site's Rotation, but for Finish.
type Rotator struct {
	Store *store.Store
	Site  *auth.Site
	Peers *peer.Client
	// Backups are this manager's.
	Backups backup.Dir
}

func begin(tx *store.Tx, now time.Time) error {
	site := *record.Sites.Get(tx, record.SiteName)
	old, err := site.Authority.Authority()
	if err != nil {
		return err
	}
	// Some TLS libraries take a bridge between two CAs of one name for a root.
	revision := tx.Revision() + 1
	fresh := old.Successor(fmt.Sprintf("muster %d", revision), now)
	successor, err := pki.ParseCertificate(fresh.Certificate)
	if err != nil {
		return err
	}
	bridge, err := old.Bridge(successor)
	if err != nil {
		return err
	}
	site.Founding = site.FirstAuthority()
	site.Former = slices.Concat([]record.FormerAuthority{{Certificate: site.Authority.Certificate, Bridge: bridge}}, site.Former[:min(len(site.Former), mostFormer-1)])
	site.Authority, site.Rotation, site.KeyInLog = fresh, &record.SiteRotation{Revision: revision}, true
	return record.Sites.Put(tx, &site)
}

// setRotation ends the rotation if it is given nil.
func setRotation(tx *store.Tx, rotation *record.SiteRotation) error {
	site := *record.Sites.Get(tx, record.SiteName)
	site.Rotation = rotation
	return record.Sites.Put(tx, &site)
}

// Declare implements controller.Reconciler.
func (*Rotator) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "site-ca", Held: controller.Never,
		Reads: []controller.Input{
			controller.Wakes(record.SiteName, record.Sites.Kind),
			controller.Consults(record.Identities.Kind, record.Hosts.Kind, record.SiteConfigs.Kind, record.BackupFailures.Kind),
		},
		Owns: []*store.Kind{record.Sites.Kind},
	}
}

// Reconcile implements controller.Reconciler. It polls, since backups and Envoys are not in the store.
func (r *Rotator) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	view := r.Store.Snapshot()
	if site := record.Sites.Get(view, record.SiteName); site.KeyInLog {
		return r.expungeKeys(ctx, site)
	}
	seen := record.SiteRotationOf(view)
	if seen == nil || seen.BackedUp && !seen.Finish {
		return nil
	}
	queue.AddAfter(key, lookEvery)
	var next *record.SiteRotation
	if !seen.BackedUp {
		if backedUp, err := r.isBackedUp(view, seen.Revision); !backedUp {
			return err
		}
		next = &record.SiteRotation{Revision: seen.Revision, BackedUp: true, Finish: seen.Finish}
	} else if _, waits := r.standing(ctx, view); len(waits) > 0 {
		return nil
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error {
		if now := record.SiteRotationOf(tx); now == nil || *now != *seen {
			return nil
		}
		return setRotation(tx, next)
	})
}

// expungeKeys leaves the store's log no key but the present one.
func (r *Rotator) expungeKeys(ctx context.Context, seen *record.Site) error {
	err := r.Store.Expunge(ctx, record.Sites.Kind, record.SiteName, func(earlier store.Object) bool {
		return earlier.(*record.Site).Authority != record.Sites.Get(r.Store.Snapshot(), record.SiteName).Authority
	})
	if err != nil {
		return err
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error {
		site := *record.Sites.Get(tx, record.SiteName)
		site.KeyInLog = site.Authority != seen.Authority
		return record.Sites.Put(tx, &site)
	})
}

// isBackedUp reports whether this manager has a backup from a revision on, and so has the destination if there is one.
func (r *Rotator) isBackedUp(view store.View, revision uint64) (bool, error) {
	all, err := r.Backups.List()
	has := func(entries backup.Entries) bool {
		return slices.ContainsFunc(entries, func(e backup.Entry) bool { return e.Series == backup.SeriesOf(view) && e.Revision >= revision })
	}
	if record.SiteBackup(view).To == "" {
		return has(all), err
	}
	copied := backup.Status(view).LastCopy
	return copied != nil && has(backup.ParseEntries(copied.Name)), nil
}

// standing returns the step that the rotation is at, and what it waits for.
func (r *Rotator) standing(ctx context.Context, view store.View) (api.SiteCAStep, []string) {
	rotation := record.SiteRotationOf(view)
	switch {
	case rotation == nil:
		return "", nil
	case !rotation.BackedUp:
		return api.SiteCABackingUp, []string{awaitedBackup(view)}
	}
	if waits := awaitedAgents(view, pki.Fingerprint(r.Site.Authority(view))); len(waits) > 0 {
		return api.SiteCAReissuing, waits
	}
	waits := r.awaitedEnvoys(ctx, view)
	if !rotation.Finish {
		waits = append(waits, "an administrator's word: replace the copies of admin.kubeconfig, and run `muster rotate site-ca --finish`")
	}
	return api.SiteCAWaitingForClients, waits
}

func awaitedBackup(view store.View) string {
	conditions := backup.Status(view).Conditions
	for _, kind := range []string{api.SiteBackedUp, api.SiteCopiedOffSite} {
		if c := meta.FindStatusCondition(conditions, kind); c != nil && c.Status == metav1.ConditionFalse && c.Reason != api.ReasonNoDestination {
			return "a backup with the new CA: " + c.Message
		}
	}
	return "a backup with the new CA"
}

// awaitedAgents leaves out the hosts that are away and known to renew: they return by their keys.
func awaitedAgents(view store.View, issuer string) (waits []string) {
	var renewing, old, away []string
	for identity := range record.Identities.All(view) {
		host := record.Hosts.Get(view, identity.Name)
		switch {
		case identity.Issuer == issuer || identity.Revoked || host == nil:
		case identity.Renews && record.IsConnected(host):
			renewing = append(renewing, host.Name)
		case record.IsConnected(host):
			old = append(old, host.Name)
		case !identity.Renews:
			away = append(away, host.Name)
		}
	}
	if len(renewing) > 0 {
		waits = append(waits, "the agents of "+text.List(renewing)+" to renew their certificates; if one does not, its log says why")
	}
	if len(old) > 0 {
		waits = append(waits, "the agents of "+text.List(old)+", which have never renewed a certificate and may be too old to: run `muster upgrade agents`")
	}
	if len(away) > 0 {
		waits = append(waits, "the silent hosts "+text.List(away)+", whose agents may be too old to return under a new CA: "+
			"bring them back, or run `muster host revoke "+away[0]+"` and enrol each again later")
	}
	return waits
}

func (r *Rotator) awaitedEnvoys(ctx context.Context, view store.View) (waits []string) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	envoys := r.Site.OldEnvoys(view)
	for _, other := range r.Peers.Others() {
		theirs, err := peer.Post[[]string](ctx, r.Peers, other, EnvoysPath, route.None{})
		if err != nil {
			waits = append(waits, fmt.Sprintf("manager %s to say which Envoys it serves: %v", other.Name, err))
			continue
		}
		envoys = append(envoys, *theirs...)
	}
	if slices.Sort(envoys); len(envoys) > 0 {
		waits = append(waits, "the Envoys at "+text.List(slices.Compact(envoys))+
			", which have certificates of the old CA: restart each with a new configuration from `muster gateway envoy-bootstrap`")
	}
	return waits
}
