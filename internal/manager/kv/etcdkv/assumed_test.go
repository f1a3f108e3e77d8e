package etcdkv

import (
	"testing"

	"github.com/muster/muster/internal/manager/kv"
)

func TestUseIsNotHeldAgainstAQuotaThatIsOnlyAssumed(t *testing.T) {
	for _, c := range []struct{ flag, told int64 }{{0, 0}, {kv.DefaultQuota, 0}, {0, kv.DefaultQuota}} {
		b := &Backend{}
		b.space.quota = c.flag
		b.space.seen.Store(&kv.Space{Quota: c.told, InUse: 1900 << 20})
		if space, known := b.Space(), c.flag+c.told > 0; space.Assumed == known || isCrowded(space) != known {
			t.Errorf("with %+v the space is %+v, and crowded: %t", c, space, isCrowded(space))
		}
	}
}
