package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
)

// Sites has one record, SiteName. The API does not serve it.
var Sites = declare[Site](store.Kind{Name: "sites", Sealed: true})

// SiteName is the key of the one Site.
const SiteName = "site"

// Site holds the authority that managers, agents and administrators trust each other by.
type Site struct {
	metav1.ObjectMeta `json:"metadata"`

	Authority pki.Pair `json:"authority"`
}
