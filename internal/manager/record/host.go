package record

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
)

// IsConnected reports whether a host's agent was alive when last judged. A nil host is not.
func IsConnected(host *api.Host) bool {
	return host != nil && meta.IsStatusConditionTrue(host.Status.Conditions, api.HostConnected)
}
