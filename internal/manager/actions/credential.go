package actions

import (
	"net/http"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// credential signs a cluster administrator's key. Its rights come from a role binding, never from system:masters.
func (a *Actions) credential(r *http.Request, request api.CredentialRequest) (none api.Credential, err error) {
	namespace, name := r.PathValue("namespace"), r.PathValue("name")
	if !auth.CallerOf(r.Context()).Owns(namespace) {
		return none, route.Errorf(http.StatusForbidden, "namespace %.63q is not this tenant's; choose its own with --namespace", namespace)
	}
	ttl, err := lifetime(request.TTL)
	if err != nil {
		return none, err
	}
	public, err := pki.ParsePublicKey(request.PublicKey)
	if err != nil {
		return none, route.Errorf(http.StatusBadRequest, "publicKey: %v", err)
	}
	view, err := a.Store.Sync(r.Context())
	if err != nil {
		return none, err
	}
	cluster := record.Clusters.Get(view, store.Key(namespace, name))
	if cluster == nil {
		return none, route.Errorf(http.StatusNotFound, "there is no cluster %q in namespace %q; `muster get clusters` lists them", name, namespace)
	}
	authorities := record.Authorities.Get(view, string(cluster.UID))
	if authorities == nil || cluster.Status.Endpoint == "" {
		return none, route.Errorf(http.StatusConflict, "cluster %q has no hosts, and so no API; `muster describe cluster %s` says why", name, name)
	}
	authority, err := authorities.Cluster.Authority()
	if err != nil {
		return none, err
	}
	certificate, err := authority.Sign(public, pki.Profile{Name: "muster:admin", Groups: []string{protocol.AdminsGroup}, Client: true, Lifetime: ttl}, time.Now())
	return api.Credential{Server: cluster.Status.Endpoint, Authority: authorities.Cluster.Certificate, Certificate: certificate}, err
}
