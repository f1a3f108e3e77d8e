package admission

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

func checkVolumes(_ store.View, _, _ *api.Cluster) error { return nil }
