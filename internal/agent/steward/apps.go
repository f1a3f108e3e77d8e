package steward

import (
	"context"

	"github.com/muster/muster/internal/protocol"
)

type apps struct{}

func (a *apps) watch(context.Context, *steward) {}

func (a *apps) pass(context.Context, *steward) ([]protocol.AppReport, error) { return nil, nil }
