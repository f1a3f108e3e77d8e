package manager

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// storeSettings takes up --site-ranges when it differs from the last that was given. So a flag that is left out changes nothing,
// and one that lingers in a unit file does not undo a later change to the SiteConfig.
func (p *parts) storeSettings(ctx context.Context) error {
	if len(p.SiteRanges) == 0 {
		return nil
	}
	err := p.records.Update(ctx, func(tx *store.Tx) error {
		if old := record.SiteSettings.Get(tx, record.SiteName); old != nil && slices.Equal(old.Flag, p.SiteRanges) {
			return nil
		}
		return putSiteRanges(tx, p.SiteRanges, p.SiteRanges)
	})
	if now := record.SiteRanges(p.records.Snapshot()); err == nil && !slices.Equal(now, p.SiteRanges) {
		p.Log.Warn("the SiteConfig's siteRanges have been changed since --site-ranges was first given, and they hold; remove the flag", "siteRanges", now)
	}
	return err
}

func putSiteRanges(tx *store.Tx, ranges, flag []netip.Prefix) error {
	config := record.SiteConfigs.Get(tx, api.SiteConfigName)
	if texts := record.Strings(ranges); config != nil && record.AwaitsFormat(tx, 2) == nil && !slices.Equal(config.Spec.SiteRanges, texts) {
		config = config.DeepCopy()
		config.Spec.SiteRanges = texts
		config.Generation++
		if err := record.SiteConfigs.Put(tx, config); err != nil {
			return err
		}
	}
	return record.SiteSettings.Put(tx, &record.Settings{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, SiteRanges: ranges, Flag: flag})
}

// siteRanges keeps the SiteConfig's ranges and the Settings' the same.
type siteRanges struct{ records *store.Store }

func (siteRanges) Notice(_ *store.Snapshot, change store.Change, queue controller.Queue) {
	if change.Kind == record.SiteConfigs.Kind || change.Kind == record.SiteSettings.Kind {
		queue.Add(record.SiteName)
	}
}

func (s siteRanges) Reconcile(ctx context.Context, _ string, _ controller.Queue) error {
	return s.records.Update(ctx, func(tx *store.Tx) error {
		chosen := record.ChosenSiteRanges(tx)
		if len(chosen) == 0 {
			return nil
		}
		return putSiteRanges(tx, chosen, cmp.Or(record.SiteSettings.Get(tx, record.SiteName), &record.Settings{}).Flag)
	})
}
