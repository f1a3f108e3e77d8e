package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
)

// SiteKeyFormat is the first format of the store in which the encryption key can be replaced.
const SiteKeyFormat = 2

// SiteKeys has one record, SiteName, once the encryption key has been replaced. KeyHolders are named after managers, and outlast
// their Members. Both name keys by their IDs: no key is ever in the store.
var (
	SiteKeys   = declare[SiteKey](store.Kind{Name: "sitekeys", Since: SiteKeyFormat})
	KeyHolders = declare[KeyHolder](store.Kind{Name: "keyholders", Since: SiteKeyFormat})
)

// KeyStage is how far the replacement of the encryption key has come. It is empty when none is under way.
type KeyStage string

// The stages, in order.
const (
	// KeySpreading waits until every manager has Next in its file.
	KeySpreading KeyStage = "Spreading"
	// KeyResealing writes the store's records and log again, under Current.
	KeyResealing KeyStage = "Resealing"
	// KeyRenewing waits for what lies outside: the backend's history, backups, their copies, and hosts' seals.
	KeyRenewing KeyStage = "Renewing"
)

// SiteKey says which encryption key seals.
type SiteKey struct {
	metav1.ObjectMeta `json:"metadata"`

	Current string `json:"current"`
	Next    string `json:"next,omitempty"`
	// Retired keys only open, and never seal again.
	Retired []string `json:"retired,omitempty"`

	Stage KeyStage `json:"stage,omitempty"`
	// Resealed is a revision, and ResealedAt a time, at which the store had nothing under another key than Current.
	Resealed   uint64      `json:"resealed,omitempty"`
	ResealedAt metav1.Time `json:"resealedAt,omitzero"`
	// Waiting is what the Stage waits for, and Left what the last replacement ended without. Both are for people.
	Waiting []string `json:"waiting,omitempty"`
	Left    string   `json:"left,omitempty"`
}

// SealingKey implements store.KeyNamer.
func (k *SiteKey) SealingKey() string { return k.Current }

// KeyHolder is a manager's word on its key file.
type KeyHolder struct {
	metav1.ObjectMeta `json:"metadata"`

	// Replica is its Member's. A manager of the same replica takes its place.
	Replica string `json:"replica,omitempty"`
	// Has is the last SiteKey.Next that its file had, beside the key in use.
	Has string `json:"has,omitempty"`
	// Renewed is the key under which it has taken a backup, and had the backend forget its history.
	Renewed string `json:"renewed,omitempty"`
	// Problem is what keeps it from either.
	Problem string `json:"problem,omitempty"`
}
