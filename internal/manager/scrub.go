package manager

import (
	"context"
	"errors"
	"time"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

const scrubEvery = 15 * time.Minute

// scrub reads the whole store again and again. A manager serves from memory, so damage would otherwise lie unseen until
// the next start, when the good copy is gone.
func (p *parts) scrub(ctx context.Context) {
	for tick := time.Tick(scrubEvery); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		event := record.Event{Warning: true, Reason: "StoreDamaged"}
		switch mended, err := p.records.Mend(ctx); {
		case errors.Is(err, kv.ErrDamaged):
			event.Message = err.Error() + ". This manager serves from memory, and may not start again; check the store's disks"
		case len(mended) > 0:
			event.Message = "the store had lost or altered " + text.List(mended) + ", now written again from this manager's memory; check the store's disks"
		default:
			continue
		}
		p.Log.Error(event.Message)
		// The log has it, should the store not take the event.
		_ = p.records.Update(ctx, func(tx *store.Tx) error {
			if self := record.Members.Get(tx, p.Name); self != nil {
				return record.AddEvent(tx, "Member", self, event)
			}
			return nil
		})
	}
}
