package fleet

import (
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

var appReasons = []string{
	api.ReasonReady, api.ReasonUnschedulable, api.ReasonImageMissing, api.ReasonCrashLoop, api.ReasonConflict, api.ReasonRefused,
}

func boundApps(apps []protocol.AppReport) []protocol.AppReport {
	apps = first(apps, api.MaxClusterApps)
	for i := range apps {
		app := &apps[i]
		app.UID, app.Digest, app.Message = clip(app.UID, 36), clip(app.Digest, 32), clip(app.Message, protocol.MaxAppMessage)
		app.Addresses = first(slices.DeleteFunc(app.Addresses, func(a netip.Addr) bool { return !a.IsGlobalUnicast() || a.Zone() != "" }), 2)
		app.ReadyReplicas = max(app.ReadyReplicas, 0)
		if !slices.Contains(appReasons, app.Reason) {
			app.Reason = api.ReasonProgressing
		}
	}
	return apps
}
