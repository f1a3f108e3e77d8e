package trust

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const (
	shortestPersonalTTL, personalTTL, longestPersonalTTL = 5 * time.Minute, 15 * time.Minute, time.Hour
	// These keep one caller, and all of them together, from using up a cluster's kubeconfigs. An owner's token may serve many short jobs.
	mostOfAViewer, mostOfAnOwner, mostPersonal = 50, 500, 1500
	// mostMemberships keeps a certificate within what a TLS handshake takes.
	mostMemberships = 200
)

// IssuePersonal signs a key in the caller's own name and groups. One who owns the namespace could make an administrator's kubeconfig
// anyway, and so is in that group too. A person who only views the namespace has just the rights that the cluster gives those names.
func (t Routes) IssuePersonal(r *http.Request, request api.PersonalRequest) (credential api.Credential, err error) {
	caller, namespace := auth.CallerOf(r.Context()), r.PathValue("namespace")
	if !caller.Owns(namespace) && (!caller.IsPerson() || !slices.Contains(caller.Viewed, namespace)) {
		return credential, route.Errorf(http.StatusForbidden, "the clusters of namespace %.63q are for its tenant, and for people who sign in as its viewers; choose yours with --namespace", namespace)
	}
	public, err := pki.ParsePublicKey(request.PublicKey)
	ttl := cmp.Or(request.TTL.Duration, personalTTL)
	switch why := objection(caller.Name); {
	case err != nil:
		return credential, route.Errorf(http.StatusBadRequest, "publicKey: %v", err)
	case ttl < shortestPersonalTTL || ttl > longestPersonalTTL:
		return credential, route.Errorf(http.StatusBadRequest, "a ttl of %s is out of range; choose one from %s to %s", ttl, shortestPersonalTTL, longestPersonalTTL)
	case why != "" && caller.Name != adminUser:
		return credential, route.Errorf(http.StatusForbidden, "the name %.80q %s; have an administrator choose another --oidc-username-claim", caller.Name, why)
	case len(caller.Memberships) > mostMemberships:
		return credential, route.Errorf(http.StatusForbidden, "the login is in %d groups, and a certificate takes %d; have the issuer name fewer for this client", len(caller.Memberships), mostMemberships)
	}
	var groups []string
	most := mostOfAViewer
	if caller.Owns(namespace) {
		groups, most = append(groups, protocol.AdminsGroup), mostOfAnOwner
	}
	// The prefix keeps an issuer from naming Kubernetes' own groups.
	for _, group := range slices.Compact(slices.Sorted(slices.Values(caller.Memberships))) {
		if objection(api.LoginsPrefix+group) == "" {
			groups = append(groups, api.LoginsPrefix+group)
		}
	}
	id := strings.ToLower(rand.Text()[:idLength])
	err = t.Store.Update(r.Context(), func(tx *store.Tx) error {
		s, err := named(tx, namespace, r.PathValue("name"))
		if err != nil {
			return err
		}
		issued := s.kubeconfigs(tx)
		if len(issued) >= mostPersonal {
			return route.Errorf(http.StatusConflict, "cluster %q has %d certificates, and keeps the rest of its room for kubeconfigs without --exec; each counts until an hour after it expires. Try again later, and use a longer --ttl", s.cluster.Name, len(issued))
		}
		if own := slices.DeleteFunc(issued, func(k *record.Kubeconfig) bool { return k.User != caller.Name || k.IssuedBy != caller.Name }); len(own) >= most {
			return route.Errorf(http.StatusConflict, "%s has %d certificates for cluster %q, which is the most; each counts until an hour after it expires. Let them be kept in a home directory that lasts", caller.Name, len(own), s.cluster.Name)
		}
		if err := s.checkRoom(tx); err != nil {
			return err
		}
		kubeconfig := s.newKubeconfig(id, caller.Name, groups, caller.Name)
		signed, err := s.sign(tx, kubeconfig, public, ttl)
		if err != nil {
			return err
		}
		kubeconfig.Groups = groups[:min(len(groups), maxGroups)]
		credential, err = s.handOut(tx, r, kubeconfig, signed)
		return err
	})
	return credential, err
}
