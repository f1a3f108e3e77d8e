package auth

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/muster/muster/api"
)

// Authenticator hands the API server the caller that Admit found.
func (s *Site) Authenticator() authenticator.Request {
	return authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
		caller := CallerOf(r.Context())
		return &authenticator.Response{User: caller.info()}, caller.refusal == nil, nil
	})
}

// Authorizer says which verbs a caller has on which resources. Caller.Show then says which objects.
func (s *Site) Authorizer() authorizer.Authorizer {
	return authorizer.AuthorizerFunc(func(ctx context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
		if why := CallerOf(ctx).objection(request); why != "" {
			return authorizer.DecisionDeny, why, nil
		}
		return authorizer.DecisionAllow, "", nil
	})
}

// objection returns "" for a request that is allowed.
func (c *Caller) objection(request authorizer.Attributes) string {
	const adminsOnly = "that is only for administrators"
	switch {
	case c.Role == api.RoleAdmin:
		return ""
	case c.Role != api.RoleTenant && c.Role != api.RoleViewer:
		return "the API is only for administrators, tenants and viewers"
	case request.IsResourceRequest() && strings.HasPrefix(request.GetResource(), "selfsubject"):
		return ""
	case c.Role == api.RoleViewer && !request.IsReadOnly():
		return "a viewer changes nothing"
	case !request.IsResourceRequest():
		root, _, _ := strings.Cut(strings.TrimPrefix(request.GetPath(), "/"), "/")
		return unless(request.IsReadOnly() && slices.Contains([]string{"api", "apis", "openapi", "version"}, root), adminsOnly)
	case request.GetSubresource() != "" && (request.GetResource() != "apps" || request.GetSubresource() != "scale"):
		return adminsOnly
	}
	namespace, reads := request.GetNamespace(), request.IsReadOnly()
	elsewhere := fmt.Sprintf("this %s has only namespace %s; choose it with --namespace", c.Role, strings.Join(slices.Concat(c.Namespaces, c.Viewed), ", "))
	if c.Sees(namespace) {
		elsewhere = "a viewer changes nothing, and reads no Secret"
	}
	switch request.GetResource() {
	case "secrets":
		return unless(c.Owns(namespace), elsewhere)
	case "clusters", "apps", "snapshots":
		return unless(c.Owns(namespace) || reads && c.Sees(namespace), elsewhere)
	case "events":
		if !reads {
			return adminsOnly
		}
		// Events about Hosts are in the default namespace.
		return unless(c.Sees(namespace) || namespace == metav1.NamespaceDefault, elsewhere)
	case "hosts", "clustertemplates", "releases", "images", "siteconfigs", "tenants", "namespaces", "customresourcedefinitions":
		return unless(reads, adminsOnly)
	case "pools", "members":
		return unless(reads && c.ViewsSite, adminsOnly)
	}
	return adminsOnly
}

func unless(allowed bool, objection string) string {
	if allowed {
		return ""
	}
	return objection
}
