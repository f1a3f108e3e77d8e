package record

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
)

// Sites has one record, SiteName. The API does not serve it.
var Sites = declare[Site](store.Kind{Name: "sites", Sealed: true})

// SiteName is the key of the one Site.
const SiteName = "site"

// Site holds the CA that managers, agents and administrators trust each other by.
type Site struct {
	metav1.ObjectMeta `json:"metadata"`

	// Authority signs everything. The key of the one that it replaced is not kept.
	Authority pki.Pair `json:"authority"`
	// Founding is the certificate of the site's first CA, once that has been replaced.
	Founding string `json:"founding,omitempty"`
	// Former are the last few CAs that were replaced, the latest first.
	Former []FormerAuthority `json:"former,omitempty"`
	// Rotation is set while the certificates of Former[0] are being replaced. Read it through SiteRotationOf.
	Rotation *SiteRotation `json:"rotation,omitempty"`
	// KeyInLog is set while the store's log may have an earlier value of this record, with a key that was replaced.
	KeyInLog bool `json:"keyInLog,omitempty"`

	// AdminRevocations and EnvoyRevocations count the times that all certificates of that kind were ended.
	AdminRevocations int `json:"adminRevocations,omitempty"`
	EnvoyRevocations int `json:"envoyRevocations,omitempty"`
}

// FormerAuthority lets those who know only a CA that was replaced verify the managers.
type FormerAuthority struct {
	Certificate string `json:"certificate"`
	// Bridge is its signature on its successor.
	Bridge string `json:"bridge"`
}

// SiteRotation is a replacement of the site's CA that is under way.
type SiteRotation struct {
	// Revision is the first of the store that has the new CA.
	Revision uint64 `json:"revision"`
	// BackedUp is set once a backup has the new CA, so that agents can safely forget the old one.
	BackedUp bool `json:"backedUp,omitempty"`
	// Finish is an administrator's word that no kubeconfig of the old CA is needed any more.
	Finish bool `json:"finish,omitempty"`
}

// FirstAuthority returns the certificate that names the site for as long as it exists.
func (s *Site) FirstAuthority() string { return cmp.Or(s.Founding, s.Authority.Certificate) }

// SiteRotationOf returns the rotation that is under way, or nil. One that came from a backup is over:
// it may have ended since, and a restore must not admit the old CA again.
func SiteRotationOf(view store.View) *SiteRotation {
	rotation := Sites.Get(view, SiteName).Rotation
	if restore := Restores.Get(view, SiteName); rotation == nil || restore != nil && rotation.Revision <= restore.BackupRevision {
		return nil
	}
	return rotation
}
