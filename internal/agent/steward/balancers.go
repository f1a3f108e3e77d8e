package steward

import (
	"context"

	"github.com/muster/muster/internal/protocol"
)

type balancers struct{}

func (b *balancers) watch(context.Context, *steward) {}

func (b *balancers) pass(context.Context, *steward) ([]protocol.Port, error) { return nil, nil }
