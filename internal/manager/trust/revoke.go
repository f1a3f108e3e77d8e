package trust

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

func (s subject) kubeconfigs(view store.View) []*record.Kubeconfig {
	return slices.Collect(record.Kubeconfigs.Prefix(view, s.allocation.Name+"/"))
}

// unexpired returns the kubeconfigs that neither time nor a finished rotation has ended, in the order of their expiry.
func (s subject) unexpired(view store.View, now time.Time) []api.Kubeconfig {
	rotation, revoked := s.authorities.Rotation, sets.New(s.authorities.Revoked...)
	described := []api.Kubeconfig{}
	for _, k := range s.kubeconfigs(view) {
		old := k.Rotations == rotation.Count-1 && rotation.Step != ""
		if now.Before(k.Expires.Time) && (old || k.Rotations == rotation.Count) {
			described = append(described, api.Kubeconfig{
				ID: k.Name, User: k.User, Groups: k.Groups, IssuedBy: k.IssuedBy, Expires: k.Expires, Revoked: revoked.Has(k.Name), OldAuthority: old,
			})
		}
	}
	slices.SortStableFunc(described, func(a, b api.Kubeconfig) int { return a.Expires.Compare(b.Expires.Time) })
	return described
}

// unconfirmed returns the control-plane hosts that have yet to report the latest revocation.
func (s subject) unconfirmed(view store.View) (hosts []string) {
	for _, member := range s.allocation.Members {
		if member.IsControlPlane() && certificatesOf(view, member).Revocations < s.authorities.Revocations {
			hosts = append(hosts, member.Host)
		}
	}
	return hosts
}

func (t Routes) list(r *http.Request, _ route.None) (none api.Kubeconfigs, err error) {
	view, err := t.Store.Sync(r.Context())
	if err != nil {
		return none, err
	}
	s, err := find(view, r)
	if err != nil {
		return none, err
	}
	return api.Kubeconfigs{Items: s.unexpired(view, time.Now()), Unconfirmed: s.unconfirmed(view)}, nil
}

// revoke answers with the kubeconfigs that the request picks, whether or not they were revoked before.
// It goes ahead while the cluster is paused.
func (t Routes) revoke(r *http.Request, request api.RevokeRequest) (api.Kubeconfigs, error) {
	return change(t, r, func(tx *store.Tx, s subject) (none api.Kubeconfigs, err error) {
		picked, err := pick(s.unexpired(tx, time.Now()), request, s.cluster.Name)
		if err != nil {
			return none, err
		}
		var ids, named []string
		for i, k := range picked {
			if picked[i].Revoked = true; !k.Revoked {
				ids, named = append(ids, k.ID), append(named, fmt.Sprintf("%s (%s)", k.ID, k.User))
			}
		}
		if len(ids) > 0 {
			route.SetSubject(r.Context(), text.List(ids))
			s.authorities.Revoked = slices.Concat(s.authorities.Revoked, ids)
			// From the hosts' counts too, which are ahead of a store that was restored.
			for _, member := range s.allocation.Members {
				if member.IsControlPlane() {
					s.authorities.Revocations = max(s.authorities.Revocations, min(certificatesOf(tx, member).Revocations, 1<<53))
				}
			}
			s.authorities.Revocations++
			err = cmp.Or(record.Authorities.Put(tx, s.authorities), s.announce(tx, record.Event{
				Reason: "KubeconfigRevoked", Message: auth.CallerOf(r.Context()).Name + " revoked " + text.List(named),
			}))
		}
		return api.Kubeconfigs{Items: picked, Unconfirmed: s.unconfirmed(tx)}, err
	})
}

func pick(all []api.Kubeconfig, request api.RevokeRequest, cluster string) ([]api.Kubeconfig, error) {
	if request.All == (len(request.IDs) > 0) || request.User != "" && !request.All {
		return nil, route.Errorf(http.StatusBadRequest, "name the kubeconfigs to revoke by their IDs, or else ask for all, or for all of one user")
	}
	unknown := sets.New(request.IDs...)
	picked := slices.DeleteFunc(all, func(k api.Kubeconfig) bool {
		named := unknown.Has(k.ID)
		unknown.Delete(k.ID)
		return !named && (!request.All || request.User != "" && request.User != k.User)
	})
	hint := "`muster kubeconfig " + cluster + " --list` shows those that it has"
	switch {
	case len(unknown) > 0:
		return nil, route.Errorf(http.StatusNotFound, "cluster %q has no unexpired kubeconfig %.200q, so none was revoked; %s", cluster, strings.Join(sets.List(unknown), ","), hint)
	case len(picked) == 0 && request.User != "":
		return nil, route.Errorf(http.StatusNotFound, "cluster %q has no unexpired kubeconfig of user %.80q; %s", cluster, request.User, hint)
	}
	return picked, nil
}
