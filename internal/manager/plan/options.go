package plan

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// OptionsOf returns the options that a tier should have on the hosts of a group. Its error is the cluster's blocker.
func OptionsOf(_ store.View, _ *api.Cluster, _ protocol.Tier, _ string) (protocol.Options, error) {
	return protocol.Options{}, nil
}
