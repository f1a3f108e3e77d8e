package site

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

// PutRanges stores the site's ranges, and the last --site-ranges that a manager was given.
func PutRanges(tx *store.Tx, ranges, flag []netip.Prefix) error {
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

// Ranges keeps the SiteConfig's ranges and the Settings' the same.
type Ranges struct{ Store *store.Store }

// Declare implements controller.Reconciler.
func (Ranges) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "ranges", Held: controller.Never,
		Reads: []controller.Input{
			controller.Wakes(record.SiteName, record.SiteConfigs.Kind, record.SiteSettings.Kind),
		},
		Owns: []*store.Kind{record.SiteConfigs.Kind, record.SiteSettings.Kind},
	}
}

// Reconcile implements controller.Reconciler.
func (s Ranges) Reconcile(ctx context.Context, _ string, _ controller.Queue) error {
	return s.Store.Decide(ctx, func(tx *store.Tx) error {
		chosen := record.ChosenSiteRanges(tx)
		if len(chosen) == 0 {
			return nil
		}
		return PutRanges(tx, chosen, cmp.Or(record.SiteSettings.Get(tx, record.SiteName), &record.Settings{}).Flag)
	})
}
