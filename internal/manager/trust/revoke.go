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
	"github.com/muster/muster/internal/protocol"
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

// describe adds to some kubeconfigs the control-plane hosts that have yet to heed the latest revocation.
func (s subject) describe(view store.View, items []api.Kubeconfig, now time.Time) api.Kubeconfigs {
	all := api.Kubeconfigs{Items: items, Incomplete: s.mayHaveLost(view, now)}
	for _, claim := range s.allocation.Claims {
		if !claim.IsControlPlane() {
			continue
		}
		behind := certificatesOf(view, claim).Revocations < s.authorities.Revocations
		outdated := record.HasOutdatedAgent(view, claim) && (len(s.authorities.Cutoffs) > 0 || s.hasLostRevocations(view, certificatesOf(view, claim)))
		if behind || outdated {
			all.Unconfirmed = append(all.Unconfirmed, claim.Host)
		}
		if outdated {
			all.Outdated = append(all.Outdated, claim.Host)
		}
	}
	return all
}

func (t Routes) List(r *http.Request, _ route.None) (none api.Kubeconfigs, err error) {
	view, err := t.Store.Sync(r.Context())
	if err != nil {
		return none, err
	}
	s, err := find(view, r)
	if err != nil {
		return none, err
	}
	return s.describe(view, s.unexpired(view, time.Now()), time.Now()), nil
}

// Revoke answers with the kubeconfigs that the request picks, whether or not they were revoked before.
// It goes ahead while the cluster is paused.
func (t Routes) Revoke(r *http.Request, request api.RevokeRequest) (api.Kubeconfigs, error) {
	return change(t, r, func(tx *store.Tx, s subject) (none api.Kubeconfigs, err error) {
		now := time.Now()
		picked, err := s.pick(tx, request, now)
		if err != nil {
			return none, err
		}
		var denials protocol.Denials
		var named []string
		for i, k := range picked {
			if picked[i].Revoked = true; !k.Revoked {
				denials.Revoked, named = append(denials.Revoked, k.ID), append(named, fmt.Sprintf("%s (%s)", k.ID, k.User))
			}
		}
		if request.All && s.mayHaveLost(tx, now) {
			if denials.Cutoffs, err = s.cutoff(tx, request.User); err != nil {
				return none, err
			}
			named = append(named, "those that the site's restore has lost")
		}
		if !denials.IsZero() {
			route.SetSubject(r.Context(), text.List(denials.Revoked))
			s.deny(tx, denials, now)
			err = cmp.Or(record.Authorities.Put(tx, s.authorities), s.announce(tx, record.Event{
				Reason: "KubeconfigRevoked", Message: auth.CallerOf(r.Context()).Name + " revoked " + text.List(named),
			}))
		}
		return s.describe(tx, picked, now), err
	})
}

func (s subject) pick(view store.View, request api.RevokeRequest, now time.Time) ([]api.Kubeconfig, error) {
	if request.All == (len(request.IDs) > 0) || request.User != "" && !request.All {
		return nil, route.Errorf(http.StatusBadRequest, "name the kubeconfigs to revoke by their IDs, or else ask for all, or for all of one user")
	}
	unknown := sets.New(request.IDs...)
	picked := slices.DeleteFunc(s.unexpired(view, now), func(k api.Kubeconfig) bool {
		named := unknown.Has(k.ID)
		unknown.Delete(k.ID)
		return !named && (!request.All || request.User != "" && request.User != k.User)
	})
	hint := "`muster kubeconfig " + s.argument() + " --list` shows those that it has"
	lost := s.mayHaveLost(view, now)
	if lost {
		hint += ". It lacks those that were issued after the site's backup: end them with `muster kubeconfig " + s.argument() + " --revoke all`, to which you may add --user"
	}
	switch {
	case len(unknown) > 0:
		return nil, route.Errorf(http.StatusNotFound, "cluster %q has no unexpired kubeconfig %.200q, so none was revoked; %s", s.cluster.Name, strings.Join(sets.List(unknown), ","), hint)
	case len(picked) == 0 && request.User != "" && (!lost || !isUser(request.User)):
		return nil, route.Errorf(http.StatusNotFound, "cluster %q has no unexpired kubeconfig of user %.80q; %s", s.cluster.Name, request.User, hint)
	}
	return picked, nil
}
