package record

import (
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
)

// Cursors are named after an api.PoolUse. The Pools of one use share one, so that a freed cut waits for all of them.
var Cursors = declare[Cursor](store.Kind{Name: "cursors"})

// Cursor is where the search for the next cut starts. It decides the order of reuse, never who holds what.
type Cursor struct {
	metav1.ObjectMeta `json:"metadata"`

	// Last is the cut given last in each IP family.
	Last []netip.Prefix `json:"last"`
}
