package manager

import (
	"context"
	"slices"

	"github.com/muster/muster/internal/manager/controller/site"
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
		return site.PutRanges(tx, p.SiteRanges, p.SiteRanges)
	})
	if now := record.SiteRanges(p.records.Snapshot()); err == nil && !slices.Equal(now, p.SiteRanges) {
		p.Log.Warn("the SiteConfig's siteRanges have been changed since --site-ranges was first given, and they hold; remove the flag", "siteRanges", now)
	}
	return err
}
