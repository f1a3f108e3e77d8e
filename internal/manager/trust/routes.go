// Package trust looks after who a tenant cluster trusts: it issues and revokes kubeconfigs, rotates the cluster's
// CAs, and says how long its certificates last.
package trust

import (
	"net/http"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// Routes serves what users ask about a cluster's keys.
type Routes struct {
	Store *store.Store
}

// subject is a cluster that has hosts. Its CAs are a copy, whose fields may be assigned to.
type subject struct {
	cluster     *api.Cluster
	allocation  *record.Allocation
	authorities *record.ClusterAuthorities
}

func subjectOf(view store.View, cluster *api.Cluster) (subject, bool) {
	allocation, authorities := record.AllocationFor(view, cluster), record.Authorities.Get(view, string(cluster.UID))
	if allocation == nil || authorities == nil {
		return subject{}, false
	}
	return subject{cluster, allocation, new(*authorities)}, true
}

// find returns the cluster that a request names, if it is the caller's.
func find(view store.View, r *http.Request) (subject, error) {
	namespace, name := r.PathValue("namespace"), r.PathValue("name")
	if !auth.CallerOf(r.Context()).Owns(namespace) {
		return subject{}, route.Errorf(http.StatusForbidden, "namespace %.63q is not this tenant's; choose its own with --namespace", namespace)
	}
	return named(view, namespace, name)
}

func named(view store.View, namespace, name string) (subject, error) {
	cluster := record.Clusters.Get(view, store.Key(namespace, name))
	if cluster == nil {
		return subject{}, route.Errorf(http.StatusNotFound, "there is no cluster %.63q in namespace %.63q; `muster get clusters -n %.63[2]s` lists them", name, namespace)
	}
	s, ok := subjectOf(view, cluster)
	if !ok || cluster.Status.Endpoint == "" {
		return subject{}, route.Errorf(http.StatusConflict, "cluster %q has no hosts, and so no API; `muster describe cluster %[1]s -n %s` says why", name, namespace)
	}
	return s, nil
}

// change runs a request on its cluster in one transaction, which may be run again.
func change[Out any](t Routes, r *http.Request, do func(*store.Tx, subject) (Out, error)) (out Out, err error) {
	err = t.Store.Update(r.Context(), func(tx *store.Tx) error {
		s, err := find(tx, r)
		if err == nil {
			out, err = do(tx, s)
		}
		return err
	})
	return out, err
}

// argument names the cluster in a command that a message suggests.
func (s subject) argument() string { return text.Ref(store.KeyOf(s.cluster)) }

func (s subject) announce(tx *store.Tx, event record.Event) error {
	return record.AddEvent(tx, "Cluster", s.cluster, event)
}

func (t Routes) ExportKeys(r *http.Request, _ route.None) (api.ClusterKeys, error) {
	return change(t, r, func(tx *store.Tx, s subject) (api.ClusterKeys, error) {
		a := s.authorities
		if a.Rotation.Step != "" {
			return api.ClusterKeys{}, route.Errorf(http.StatusConflict,
				"the CAs of cluster %q are being replaced; export them once `muster rotate ca %s` has finished", s.cluster.Name, s.argument())
		}
		keys := api.ClusterKeys{
			Cluster: api.KeyPair(a.Cluster), Etcd: api.KeyPair(a.Etcd), FrontProxy: api.KeyPair(a.FrontProxy),
			ServiceAccountKey: a.ServiceAccountKey, EncryptionKey: a.EncryptionKey, OtherEncryptionKeys: a.OtherEncryptionKeys(),
		}
		return keys, s.announce(tx, record.Event{
			Warning: true, Reason: "KeysExported", Message: auth.CallerOf(r.Context()).Name + " exported the cluster's CAs and keys",
		})
	})
}
