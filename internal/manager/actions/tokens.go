package actions

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/text"
)

const (
	defaultAccessTTL    = 30 * 24 * time.Hour
	maxDescriptionBytes = 256
)

func (a *Actions) CreateToken(r *http.Request, request api.TokenRequest) (api.Token, error) {
	request.Role, request.Host = cmp.Or(request.Role, api.RoleAgent), strings.ToLower(request.Host)
	if request.Role != api.RoleAgent {
		request.TTL.Duration = cmp.Or(request.TTL.Duration, defaultAccessTTL)
	}
	faults := tokenFaults(request)
	var err error
	if request.TTL.Duration, err = lifetime(request.TTL); err != nil {
		faults = append(faults, err.Error())
	}
	if len(faults) > 0 {
		return api.Token{}, route.Errorf(http.StatusBadRequest, "%s", strings.Join(faults, ". Also, "))
	}
	return a.Site.IssueToken(r.Context(), request)
}

func tokenFaults(request api.TokenRequest) (faults []string) {
	fault := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	switch request.Role {
	case api.RoleTenant, api.RoleViewer:
		if problems := apivalidation.ValidateNamespaceName(request.Namespace, false); len(problems) > 0 && (request.Role == api.RoleTenant || request.Namespace != "") {
			fault("a %s's token is for a namespace, and %.80q cannot be one: %s", request.Role, request.Namespace, problems[0])
		}
	case api.RoleAdmin, api.RoleAgent:
		if request.Namespace != "" {
			fault("a token of role %s is not limited to a namespace; leave that out, or choose the role tenant or viewer", request.Role)
		}
	default:
		fault("there is no role %.40q; choose agent, tenant, viewer or admin", request.Role)
	}
	switch problems := (&api.Host{ObjectMeta: metav1.ObjectMeta{Name: request.Host}}).Validate(); {
	case request.Host == "":
	case request.Role != api.RoleAgent:
		fault("only a join token can be bound to a host")
	case len(problems) > 0:
		fault("%.80q cannot be a host's name: %s", request.Host, problems[0].Detail)
	}
	if len(request.Description) > maxDescriptionBytes {
		fault("the description has %d bytes, and the most is %d", len(request.Description), maxDescriptionBytes)
	}
	return faults
}

func (a *Actions) ListTokens(r *http.Request, _ route.None) ([]api.Token, error) {
	return a.Site.Tokens(r.Context())
}

func (a *Actions) RevokeToken(r *http.Request, _ route.None) (route.None, error) {
	return route.None{}, a.Site.RevokeToken(r.Context(), r.PathValue("id"))
}

func (a *Actions) ConfirmTokens(r *http.Request, request api.Confirmation) ([]string, error) {
	route.SetSubject(r.Context(), cmp.Or(text.List(request.IDs), "all"))
	return a.Site.Confirm(r.Context(), request)
}
