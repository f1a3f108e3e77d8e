package manager

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

const scrubEvery = 15 * time.Minute

// scrub reads the whole store again and again. A manager serves from memory, so damage would otherwise lie unseen until
// the next start, when the good copy is gone.
func (p *parts) scrub(ctx context.Context) {
	_ = wait.PollUntilContextCancel(ctx, scrubEvery, false, func(ctx context.Context) (bool, error) {
		switch mended, err := p.records.Mend(ctx); {
		case errors.Is(err, kv.ErrDamaged):
			p.reportDamage(ctx, err.Error()+". This manager serves from memory, and may not start again; check the store's disks")
		case len(mended) > 0:
			p.reportDamage(ctx, "the store had lost or altered "+text.List(mended)+", now written again from this manager's memory; check the store's disks")
		}
		return false, nil
	})
}

func (p *parts) reportDamage(ctx context.Context, message string) {
	p.Log.Error(message)
	// The log has it, should the store not take the event.
	_ = p.records.Update(ctx, func(tx *store.Tx) error {
		if self := record.Members.Get(tx, p.Name); self != nil {
			return record.AddEvent(tx, "Member", self, record.Event{Warning: true, Reason: "StoreDamaged", Message: message})
		}
		return nil
	})
}
