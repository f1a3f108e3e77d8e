// Package record declares every kind of record in the store. Controllers meet only through these.
// The JSON of each type, and each Kind's name, are part of the store's format.
package record

import (
	"iter"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// The records that the API serves.
var (
	Hosts      = declare[api.Host](store.Kind{Name: "hosts", Indexes: []*store.Index{hostsByAddress, hostsByEquipment, hostsByBMC, hostsByCard}})
	Clusters   = declare[api.Cluster](store.Kind{Name: "clusters", Indexes: []*store.Index{clustersByTemplate, clustersByRevision}})
	Releases   = declare[api.Release](store.Kind{Name: "releases"})
	Images     = declare[api.Image](store.Kind{Name: "images", Since: 2})
	Pools      = declare[api.Pool](store.Kind{Name: "pools"})
	Apps       = declare[api.App](store.Kind{Name: "apps"})
	Tenants    = declare[api.Tenant](store.Kind{Name: "tenants"})
	Members    = declare[api.Member](store.Kind{Name: "members"})
	Secrets    = declare[corev1.Secret](store.Kind{Name: "secrets", Sealed: true})
	Events     = declare[corev1.Event](store.Kind{Name: "events"})
	Namespaces = declare[corev1.Namespace](store.Kind{Name: "namespaces"})
)

var kinds []*store.Kind

// Kinds returns every declared kind.
func Kinds() []*store.Kind { return kinds }

func declare[T any, P interface {
	*T
	store.Object
}](kind store.Kind) store.Table[P] {
	table := store.NewTable[T, P](kind)
	kinds = append(kinds, table.Kind)
	return table
}

// ReadOnly is a table without Put and Delete.
type ReadOnly[P store.Object] store.Table[P]

// Get returns a record, or nil.
func (t ReadOnly[P]) Get(view store.View, key string) P { return store.Table[P](t).Get(view, key) }

// All yields every record in key order.
func (t ReadOnly[P]) All(view store.View) iter.Seq[P] { return store.Table[P](t).All(view) }

// Changed is store.Table's.
func (t ReadOnly[P]) Changed(change store.Change) (before, after P, ok bool) {
	return store.Table[P](t).Changed(change)
}
