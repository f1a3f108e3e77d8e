package protocol

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// IssuedGroupPrefix begins the group that says when a kubeconfig was issued. Only a site that has been restored adds it.
const IssuedGroupPrefix = "muster:issued:"

// IssuedGroup returns the group for a time in Unix milliseconds. Later times give groups that sort later.
func IssuedGroup(milliseconds int64) string {
	return fmt.Sprintf("%s%014d", IssuedGroupPrefix, milliseconds)
}

// EveryUser is the key of the cutoff that holds for all users.
const EveryUser = ""

// Cutoffs are times in Unix milliseconds, by user. A kubeconfig of that user is refused unless its IssuedGroup is at least as late.
type Cutoffs map[string]int64

// Of returns the cutoff that holds for a user, or 0.
func (c Cutoffs) Of(user string) int64 { return max(c[user], c[EveryUser]) }

// Denials are what an API server refuses.
type Denials struct {
	Revoked []string `json:"revoked,omitempty"`
	Cutoffs Cutoffs  `json:"cutoffs,omitempty"`
}

// IsZero reports whether they refuse nothing.
func (d Denials) IsZero() bool { return len(d.Revoked)+len(d.Cutoffs) == 0 }

// Beyond returns the part that others do not cover.
func (d Denials) Beyond(others Denials) (rest Denials) {
	seen := sets.New(others.Revoked...)
	for _, id := range d.Revoked {
		if !seen.Has(id) {
			rest.Revoked = append(rest.Revoked, id)
			seen.Insert(id)
		}
	}
	rest.Cutoffs = maps.Clone(d.Cutoffs)
	maps.DeleteFunc(rest.Cutoffs, func(user string, cutoff int64) bool { return cutoff <= others.Cutoffs.Of(user) })
	return rest
}

// With returns Denials that refuse all that either does. The IDs that later adds come last.
func (d Denials) With(later Denials) Denials {
	both := Denials{Revoked: slices.Concat(d.Revoked, later.Beyond(d).Revoked)}
	if len(d.Cutoffs)+len(later.Cutoffs) == 0 {
		return both
	}
	both.Cutoffs = Cutoffs{}
	maps.Copy(both.Cutoffs, d.Cutoffs)
	for user, cutoff := range later.Cutoffs {
		both.Cutoffs[user] = max(both.Cutoffs[user], cutoff)
	}
	all := both.Cutoffs[EveryUser]
	maps.DeleteFunc(both.Cutoffs, func(user string, cutoff int64) bool { return user != EveryUser && cutoff <= all })
	return both
}

// Denials returns Revoked and Cutoffs.
func (t Trust) Denials() Denials { return Denials{Revoked: t.Revoked, Cutoffs: t.Cutoffs} }

// Inherit returns what a host is to follow when this Trust comes after old. Only a store that is known to have had
// a revocation may end it, as it does once the kubeconfig has expired. One that was restored since may never have heard of it.
func (t Trust) Inherit(old Trust) Trust {
	kept := old.Unlisted
	if t.Epoch != old.Epoch || t.Revocations < old.Revocations {
		kept = old.Denials()
	}
	if t.Unlisted = kept.Beyond(t.Denials()); !t.Unlisted.IsZero() {
		both := t.Unlisted.With(t.Denials())
		t.Revoked, t.Cutoffs = both.Revoked, both.Cutoffs
	}
	return t
}
