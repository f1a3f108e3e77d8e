package manager

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func (p *parts) storeSettings(ctx context.Context) error {
	return p.records.Update(ctx, func(tx *store.Tx) error {
		return record.SiteSettings.Put(tx, &record.Settings{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, SiteRanges: p.SiteRanges})
	})
}
