package auth

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// person is what an issuer says of a login.
type person struct {
	name    string
	groups  []string
	expires time.Time
}

// grant gives an OIDC group a role in a namespace.
type grant struct {
	group, namespace string
	role             api.Role
}

func (g grant) lacksTenant(view store.View) bool {
	return record.ActiveTenant(view, g.namespace) == nil && (g.role != api.RoleTenant || !record.AwaitsTenants(view))
}

// suspension says why the grant waits for a confirmation, or returns "".
func (g grant) suspension(view store.View) string {
	if record.RestoreSuspendsLogins(view, g.namespace) {
		return "the site was restored from a backup, and the Tenant may have been deleted after that"
	}
	if retired := record.RetiredGroups.Get(view, g.namespace); retired != nil && slices.Contains(retired.Groups, g.group) {
		return fmt.Sprintf("group %q had the namespace before it was offboarded", g.group)
	}
	return ""
}

// objection says why the grant opens nothing now, or returns "".
func (g grant) objection(view store.View) string {
	if g.lacksTenant(view) {
		return fmt.Sprintf("namespace %q has no Tenant; ask an administrator to make one", g.namespace)
	}
	if why := g.suspension(view); why != "" {
		return fmt.Sprintf("its logins to namespace %q are suspended, since %s; ask an administrator to run `muster token confirm %s%[1]s`", g.namespace, why, api.LoginsPrefix)
	}
	return ""
}

func (g grant) tenantUID(view store.View) types.UID {
	if tenant := record.Tenants.Get(view, g.namespace); tenant != nil {
		return tenant.UID
	}
	return ""
}

// rightsOf gives a person all that their groups open. Their open requests end when they lose any of it.
func (l *login) rightsOf(view store.View, p person) *Caller {
	isIn := func(group string) bool { return slices.Contains(p.groups, group) }
	caller := &Caller{Name: p.name, Memberships: p.groups, expires: p.expires}
	if slices.ContainsFunc(l.adminGroups, isIn) {
		caller.Role = api.RoleAdmin
		return caller
	}
	caller.ViewsSite = slices.ContainsFunc(l.viewerGroups, isIn)
	used, objection := map[grant]types.UID{}, ""
	for _, g := range l.grants {
		if !isIn(g.group) {
			continue
		}
		if why := g.objection(view); why != "" {
			objection = why
			continue
		}
		if used[g] = g.tenantUID(view); g.role == api.RoleTenant {
			caller.Namespaces = append(caller.Namespaces, g.namespace)
		} else {
			caller.Viewed = append(caller.Viewed, g.namespace)
		}
	}
	slices.Sort(caller.Namespaces)
	switch caller.Namespaces = slices.Compact(caller.Namespaces); {
	case len(caller.Namespaces) > 0:
		caller.Role = api.RoleTenant
	case caller.ViewsSite || len(caller.Viewed) > 0:
		caller.Role = api.RoleViewer
	case objection != "":
		caller.refusal = route.Errorf(http.StatusForbidden, "%q has no rights here: %s", p.name, objection)
	}
	caller.withdrawn = func(view store.View) bool {
		for g, uid := range used {
			if g.objection(view) != "" || uid != "" && g.tenantUID(view) != uid {
				return true
			}
		}
		return false
	}
	return caller
}

// suspended lists, like tokens, the namespaces whose logins wait for a confirmation. The login may be nil.
func (l *login) suspended(view store.View) (logins []api.Token) {
	if l == nil {
		return nil
	}
	for _, g := range l.grants {
		why := g.suspension(view)
		if why != "" && !g.lacksTenant(view) && !slices.ContainsFunc(logins, func(t api.Token) bool { return t.Namespace == g.namespace }) {
			logins = append(logins, api.Token{ID: api.LoginsPrefix + g.namespace, Role: g.role, Namespace: g.namespace, Description: why, Suspended: true})
		}
	}
	return logins
}

// GroupsByNamespace returns the OIDC groups that this manager's flags give one of these roles in each namespace.
func (s *Site) GroupsByNamespace(roles ...api.Role) map[string][]string {
	groups := map[string][]string{}
	if s.login == nil {
		return groups
	}
	for _, g := range s.login.grants {
		if slices.Contains(roles, g.role) {
			groups[g.namespace] = append(groups[g.namespace], g.group)
		}
	}
	return groups
}
