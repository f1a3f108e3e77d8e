package storage

import (
	"context"

	"github.com/muster/muster/internal/manager/auth/meter"
	"github.com/muster/muster/internal/manager/store"
)

// passBytes is what looking at a record counts as, so that a selector that matches nothing is not free.
const passBytes = 16

const checkEvery = 40 << 10

// charge sums up what a list costs its caller.
type charge struct {
	meter *meter.Meter
	kind  *store.Kind
	view  store.View
	// checked is what bytes was when the meter was last asked.
	bytes, checked int
}

func (s *Storage) newCharge(ctx context.Context, view store.View) *charge {
	return &charge{meter: meter.Of(ctx), kind: s.Kind, view: view}
}

// pass counts a record that is looked at. It fails once the list is sure to be refused.
func (c *charge) pass() error {
	if c.bytes += passBytes; c.bytes-c.checked < checkEvery {
		return nil
	}
	c.checked = c.bytes
	return c.meter.MayRead(c.bytes)
}

// take counts a record that is sent, and returns its size. That of a former version is taken to be the present one's.
func (c *charge) take(record store.Object) int {
	size := c.view.Size(c.kind, store.KeyOf(record))
	c.bytes += size
	return size
}

func (c *charge) settle() error { return c.meter.Read(c.bytes) }
