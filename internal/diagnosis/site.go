package diagnosis

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
)

// OfBackups says how the site's own backups stand.
func OfBackups(config *api.SiteConfig) Diagnosis {
	if trouble := firstTrouble(config.Status.Conditions); trouble.Type != "" {
		return from(trouble)
	}
	for _, c := range config.Status.Conditions {
		if OfCondition(c) != Fine {
			return from(c)
		}
	}
	if len(config.Status.Conditions) == 0 {
		return unseen()
	}
	return Diagnosis{Level: Fine, State: api.ReasonReady}
}

// OfAbsentManager is for a manager that does not serve. One that is a member of the embedded store counts towards its majority until it is removed.
func OfAbsentManager(name string, inStore bool) Diagnosis {
	cause := "it has stopped since this console started. Start it again or, if it was meant to go, start the console again"
	if inStore {
		cause = "it does not serve, or its member of the store does not answer. Start it again or, if it is gone for good, " +
			"have an administrator run `muster member remove " + word(name) + "`"
	}
	return Diagnosis{Level: Warning, State: "Down", Cause: cause}
}

// Use is how much a tenant has of one thing.
type Use struct {
	Of   string `json:"of"`
	Used int64  `json:"used"`
	// Limit is nil where there is none, or the managers have not yet set one.
	Limit *int64 `json:"limit"`
	Bytes bool   `json:"bytes,omitempty"`

	// field sets the limit. A tenant may well use all its hosts and addresses, but one that has all of a stored thing is refused its next write.
	field  string
	stored bool
}

// UsesOf returns a tenant's use of each thing that has a limit.
func UsesOf(tenant *api.Tenant) []Use {
	spec, status := tenant.Spec, tenant.Status
	if defaults := status.Defaults; defaults != nil {
		spec.MaxObjects = new(ptr.Deref(spec.MaxObjects, defaults.Objects))
		spec.MaxBytes = new(ptr.Deref(spec.MaxBytes, defaults.Bytes))
		spec.MaxSnapshotBytes = new(ptr.Deref(spec.MaxSnapshotBytes, defaults.SnapshotBytes))
	}
	number := func(limit *int32) *int64 {
		if limit == nil {
			return nil
		}
		return new(int64(*limit))
	}
	size := func(limit *resource.Quantity) *int64 {
		if limit == nil {
			return nil
		}
		return new(limit.Value())
	}
	return []Use{
		{Of: "hosts", Used: int64(status.Hosts), Limit: number(spec.MaxHosts), field: "maxHosts"},
		{Of: "addresses", Used: int64(status.Addresses), Limit: new(int64(ptr.Deref(spec.MaxAddresses, api.DefaultMaxAddresses))), field: "maxAddresses"},
		{Of: "objects", Used: int64(status.Objects), Limit: number(spec.MaxObjects), field: "maxObjects", stored: true},
		{Of: "records", Used: status.Bytes.Value(), Limit: size(spec.MaxBytes), Bytes: true, field: "maxBytes", stored: true},
		{Of: "snapshots", Used: status.SnapshotBytes.Value(), Limit: size(spec.MaxSnapshotBytes), Bytes: true, field: "maxSnapshotBytes", stored: true},
	}
}

// OfTenant warns of a limit that is exceeded, or that leaves no room for the next write.
func OfTenant(tenant *api.Tenant) Diagnosis {
	for _, use := range UsesOf(tenant) {
		if use.Limit != nil && (use.Used > *use.Limit || use.stored && use.Used == *use.Limit) {
			return Diagnosis{Level: Warning, State: "AtLimit", Cause: fmt.Sprintf(
				"it has reached its limit on %s, and gets no more. Free some, or have an administrator raise the Tenant's spec.%s", use.Of, use.field)}
		}
	}
	return Diagnosis{Level: Fine, State: api.ReasonReady}
}
