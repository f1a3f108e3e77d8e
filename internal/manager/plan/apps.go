package plan

import (
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

func (c *Cluster) apps() []protocol.App { return nil }

// ClustersOfApps returns the UIDs of the clusters whose Apps' part of the plan a change may touch.
func ClustersOfApps(store.View, store.Change) []string { return nil }
