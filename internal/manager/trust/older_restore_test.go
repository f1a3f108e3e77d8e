package trust

import (
	"testing"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

func TestARestoreByAnOlderMusterWithholdsNoPlan(t *testing.T) {
	inRestoredSite(t, func(tx *store.Tx, _ func() subject, must func(error)) {
		restore := *record.Restores.Get(tx, record.SiteName)
		restore.Epoch = 1
		must(record.Restores.Put(tx, &restore))
		if why := WhyUnsafeToPlan(tx, "plane", &protocol.Report{Claim: "p"}); why != "" {
			t.Error(why)
		}
	})
}
