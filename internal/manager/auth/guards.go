package auth

import (
	"net/http"
	"slices"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/route"
)

// callerOf also serves handlers that are used without Admit in front of them.
func (s *Site) callerOf(r *http.Request) *Caller {
	if caller, ok := r.Context().Value(callerKey{}).(*Caller); ok {
		return caller
	}
	return s.Identify(r)
}

// require admits the certificates of one group.
func (s *Site) require(r *http.Request, group string) (user.Info, error) {
	caller := s.callerOf(r)
	if caller.refusal != nil {
		return nil, caller.refusal
	}
	if !slices.Contains(caller.groups, group) {
		return nil, route.Errorf(http.StatusForbidden, "%s is only for %s", r.URL.Path, group)
	}
	return caller.info(), nil
}

// AdminsOnly guards a handler.
func (s *Site) AdminsOnly(next http.Handler) http.Handler {
	return s.only(next, "administrators", api.RoleAdmin)
}

// UsersOnly guards a handler that itself keeps each tenant to what is its own.
func (s *Site) UsersOnly(next http.Handler) http.Handler {
	return s.only(next, "administrators and tenants", api.RoleAdmin, api.RoleTenant)
}

// ReadersOnly is the only guard that viewers pass. What it guards says itself what each role may do.
func (s *Site) ReadersOnly(next http.Handler) http.Handler {
	return s.only(next, "administrators, tenants and viewers", api.RoleAdmin, api.RoleTenant, api.RoleViewer)
}

func (s *Site) only(next http.Handler, who string, roles ...api.Role) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch caller := s.callerOf(r); {
		case caller.refusal != nil:
			refuse(w, r, caller.refusal)
		case slices.Contains(roles, caller.Role):
			next.ServeHTTP(w, r)
		case caller.Role == "" && !caller.IsMachine():
			refuse(w, r, route.Errorf(http.StatusForbidden,
				"none of the groups of %q has a role here; an administrator gives one with --oidc-tenant-group, --oidc-viewer-group or --oidc-admin-group", caller.Name))
		default:
			route.Fail(w, route.Errorf(http.StatusForbidden, "%s is only for %s", r.URL.Path, who))
		}
	})
}

// refuse also gives the reason as a warning in answer to discovery, where kubectl begins and whose errors it does not show.
func refuse(w http.ResponseWriter, r *http.Request, why error) {
	if r.URL.Path == "/api" || r.URL.Path == "/openapi/v2" {
		if header, err := utilnet.NewWarningHeader(299, "", why.Error()); err == nil {
			w.Header().Add("Warning", header)
		}
	}
	route.Fail(w, why)
}
