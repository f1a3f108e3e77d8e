package fleet

import "github.com/muster/muster/internal/protocol"

func boundApps(apps []protocol.AppReport) []protocol.AppReport { return apps }
