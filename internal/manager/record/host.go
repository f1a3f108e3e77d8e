package record

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/store"
)

// IsConnected reports whether a host's agent was alive when last judged. A nil host is not.
func IsConnected(host *api.Host) bool {
	return host != nil && meta.IsStatusConditionTrue(host.Status.Conditions, api.HostConnected)
}

// FactsOf returns what the records say of a host's life. claim is the host's, or nil. What its agent reports is for the caller to add.
func FactsOf(view store.View, host *api.Host, claim *Claim) lifecycle.Facts {
	identity := Identities.Get(view, host.Name)
	facts := lifecycle.Facts{
		Enrolled: identity != nil, HeldByPolicy: identity != nil && identity.QuarantinedBy != "", Unverified: IsUnverified(view, host.Name), Connected: IsConnected(host),
	}
	if install := Installs.Get(view, host.Name); install != nil {
		if facts.Discovered = install.Discovered; install.Order != nil {
			facts.Installing, facts.Erasing, facts.Unsafe = true, install.Order.Erase, install.Order.Quarantined
		}
	}
	if claim != nil {
		facts.Claim = claim.Phase()
	}
	return facts
}
