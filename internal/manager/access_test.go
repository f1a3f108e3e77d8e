package manager_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/pki"
)

// who is a set of callers.
type who uint

const (
	byStranger who = 1 << iota
	byForger
	byJoinToken
	byRevokedToken
	byAgent
	byOwner
	byOtherTenant
	bySiteViewer
	byViewer
	byOtherViewer
	byFormerTenant
	byAdmin
	byAdminToken
	byManager
	byProxy

	byNobody  who = 0
	byAnyone      = ^byNobody
	byAdmins      = byAdmin | byAdminToken
	byUsers       = byAdmins | byOwner | byOtherTenant
	byReaders     = byUsers | bySiteViewer | byViewer | byOtherViewer
	// byShop are those who see into the namespace shop.
	byShop = byAdmins | byOwner | bySiteViewer | byViewer
)

// accessRow is one request, and the callers that get past its guard. All others must get 401 or 403.
type accessRow struct {
	// route is the pattern as it was registered.
	route string
	may   who
	// request is the method and the path, if they are not the route with x for each wildcard.
	request, body string
}

// routeRows needs a row for each route. The owner is the tenant shop, whose cluster web holds h1, which is the agent.
func routeRows(claim string) []accessRow {
	join := fmt.Sprintf(`{"name": "h9", "token": "none", "publicKey": %q}`, pki.NewKey().PublicPEM())
	return []accessRow{
		{route: "GET /healthz", may: byAnyone},
		{route: "GET /readyz", may: byAnyone},
		{route: "GET /livez", may: byAnyone},
		{route: "GET /livez/ping", may: byAnyone},
		{route: "GET /muster/v1/login", may: byAnyone},
		{route: "GET /issuers/{uid}/.well-known/openid-configuration", may: byAnyone},
		{route: "GET /issuers/{uid}/keys", may: byAnyone},
		{route: "GET /muster/v1/clustertemplates/{name}/rollout", may: byAdmins},
		{route: "POST /muster/v1/clustertemplates/{name}/rollout", may: byAdmins},
		{route: "POST /muster/v1/clustertemplates/{name}/schedule", may: byAdmins},
		{route: "POST /muster/v1/namespaces/{namespace}/clusters/{name}/login", request: "POST /muster/v1/namespaces/shop/clusters/web/login", may: byAdmins | byOwner},
		{route: "/", request: "GET /apis/apiextensions.k8s.io/v1/customresourcedefinitions", may: byReaders},
		{route: "/", request: "POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions", may: byAdmins},
		{route: "/", request: "POST /apis/authentication.k8s.io/v1/selfsubjectreviews", may: byReaders},
		{route: "/", request: "POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", may: byReaders},
		{route: "/", request: "GET /apis/muster.dev/v1/namespaces/shop/apps/x/scale", may: byShop},
		{route: "/", request: "PATCH /apis/muster.dev/v1/namespaces/shop/apps/x/scale", may: byAdmins | byOwner},
		{route: "/", request: "GET /apis/muster.dev/v1/namespaces/shop/clusters/x/scale", may: byAdmins},
		{route: "GET /metrics", may: byAdmins},
		{route: "GET /debug/pprof/profile", request: "GET /debug/pprof/profile?seconds=1", may: byAdmins},
		{route: "GET /debug/pprof/heap", may: byAdmins},
		{route: "GET /debug/pprof/goroutine", may: byAdmins},
		{route: "GET /muster/v1/managers", may: byAnyone},
		{route: "GET /muster/v1/routes", may: byAdmins},

		{route: "/", request: "GET /api", may: byReaders},
		{route: "/", request: "GET /apis/muster.dev/v1", may: byReaders},
		{route: "/", request: "GET /openapi/v3", may: byReaders},
		{route: "/", request: "GET /version", may: byReaders},
		{route: "/", request: "GET /debug/pprof/", may: byAdmins},
		{route: "/", request: "GET /muster/v1/no-such-route", may: byAdmins},

		{route: "POST /muster/v1/tokens", may: byAdmins},
		{route: "GET /muster/v1/tokens", may: byAdmins},
		{route: "POST /muster/v1/tokens/confirm", may: byAdmins},
		{route: "DELETE /muster/v1/tokens/{id}", may: byAdmins},
		{route: "POST /muster/v1/namespaces/{namespace}/offboarding", may: byAdmins},
		{route: "GET /muster/v1/namespaces/{namespace}/offboarding", request: "GET /muster/v1/namespaces/shop/offboarding", may: byAdmins},
		{route: "GET /muster/v1/check", may: byAdmins},
		{route: "HEAD /muster/v1/files/{digest}", may: byAdmins},
		{route: "PUT /muster/v1/files/{digest}", may: byAdmins},
		{route: "POST /muster/v1/hosts/{name}/forget", request: "POST /muster/v1/hosts/h1/forget", may: byAdmins},
		{route: "POST /muster/v1/hosts/{name}/clear", request: "POST /muster/v1/hosts/h1/clear", may: byAdmins},
		{route: "POST /muster/v1/plan", body: `{"clusters": []}`, may: byUsers},
		{route: "POST /muster/v1/plan", body: `{"clusters": [{"metadata": {"namespace": "shop", "name": "web"}, "spec": {"controlPlane": {"count": 1}}}]}`, may: byAdmins | byOwner},
		{route: "POST /muster/v1/outage-check", body: `{"outage": "drain", "hosts": ["h1"]}`, may: byAdmins | byOwner},
		{route: "POST /muster/v1/hosts/{name}/drain", request: "POST /muster/v1/hosts/h1/drain", may: byAdmins | byOwner},
		{route: "DELETE /muster/v1/hosts/{name}/drain", request: "DELETE /muster/v1/hosts/h1/drain", may: byAdmins | byOwner},
		{route: "DELETE /muster/v1/hosts/{name}/drain", may: byAdmins},
		{route: "POST /muster/v1/hosts/{name}/drain", request: "POST /muster/v1/hosts/h0/drain", may: byAdmins},
		{route: "POST /muster/v1/hosts/{name}/power", request: "POST /muster/v1/hosts/h1/power", body: `{"action": "off"}`, may: byAdmins},
		{route: "POST /muster/v1/hosts/{name}/power", request: "POST /muster/v1/hosts/h1/power", body: `{"action": "cycle"}`, may: byAdmins | byOwner},
		{route: "POST /muster/v1/hosts/{name}/power", body: `{"action": "cycle"}`, may: byAdmins},
		{route: "POST /muster/v1/hosts/{name}/erase-volumes", request: "POST /muster/v1/hosts/h1/erase-volumes", may: byAdmins | byOwner},
		{route: "POST /muster/v1/hosts/{name}/erase-volumes", may: byAdmins},
		{route: "GET /muster/v1/hosts/{name}/checks", request: "GET /muster/v1/hosts/h1/checks", may: byAdmins | byOwner},
		{route: "GET /muster/v1/hosts/{name}/checks", may: byAdmins},
		{route: "GET /muster/v1/hosts/{name}/logs/{program}", request: "GET /muster/v1/hosts/h1/logs/etcd", may: byAdmins | byOwner},
		{
			route: "POST /muster/v1/namespaces/{namespace}/clusters/{name}/credential", may: byAdmins | byOwner,
			request: "POST /muster/v1/namespaces/shop/clusters/web/credential",
		},
		{route: "GET /muster/v1/namespaces/{namespace}/clusters/{name}/kubeconfigs", request: "GET /muster/v1/namespaces/shop/clusters/web/kubeconfigs", may: byAdmins | byOwner},
		{route: "POST /muster/v1/namespaces/{namespace}/clusters/{name}/revoke", request: "POST /muster/v1/namespaces/shop/clusters/web/revoke", may: byAdmins | byOwner},
		{route: "POST /muster/v1/namespaces/{namespace}/clusters/{name}/rotate", request: "POST /muster/v1/namespaces/shop/clusters/none/rotate", may: byAdmins | byOwner},
		{route: "POST /muster/v1/namespaces/{namespace}/clusters/{name}/keys", request: "POST /muster/v1/namespaces/shop/clusters/web/keys", may: byAdmins},
		{route: "POST /muster/v1/hosts/{name}/replacement", may: byAdmins},
		{route: "DELETE /muster/v1/hosts/{name}/replacement", may: byAdmins},
		{route: "DELETE /muster/v1/hosts/{name}/replacement", request: "DELETE /muster/v1/hosts/h1/replacement", may: byAdmins | byOwner},
		{route: "POST /muster/v1/hosts/{name}/rejoin", body: `{}`, may: byAdmins},
		{route: "POST /muster/v1/hosts/{name}/rejoin", request: "POST /muster/v1/hosts/h1/rejoin", body: `{}`, may: byAdmins | byOwner},
		// No host is free to take its place.
		{route: "POST /muster/v1/hosts/{name}/replacement", request: "POST /muster/v1/hosts/h1/replacement", may: byAdmins | byOwner},
		{route: "POST /muster/v1/namespaces/{namespace}/clusters/{name}/snapshot", request: "POST /muster/v1/namespaces/shop/clusters/none/snapshot", may: byAdmins | byOwner},
		{
			route: "POST /muster/v1/namespaces/{namespace}/clusters/{name}/restore", may: byAdmins | byOwner,
			request: "POST /muster/v1/namespaces/shop/clusters/none/restore", body: `{"member": "h1"}`,
		},
		{route: "GET /muster/v1/namespaces/{namespace}/snapshots/{name}/file", request: "GET /muster/v1/namespaces/shop/snapshots/none/file", may: byAdmins | byOwner},
		{route: "PUT /muster/v1/agent/snapshots/{name}/{digest}", may: byNobody},
		{route: "POST /muster/v1/agents/upgrade", may: byAdmins},
		{route: "GET /muster/v1/agents/upgrade", may: byAdmins},
		{route: "DELETE /muster/v1/agents/upgrade", may: byAdmins},

		// The token in the body is all that counts.
		{route: "POST /muster/v1/agent/join", body: join, may: byNobody},
		{route: "GET /muster/v1/agent/enrolled", may: byAgent},
		{route: "GET /muster/v1/agent/stream", may: byAgent},
		{route: "GET /muster/v1/agent/files/{digest}", may: byAgent},
		{route: "POST /muster/v1/agent/certificates", body: `{"claim": "` + claim + `"}`, may: byAgent},
		{route: "POST /muster/v1/agent/certificates", body: `{"claim": "another"}`, may: byNobody},
		{route: "POST /muster/v1/agent/certificate-requests", body: `{"claim": "` + claim + `"}`, may: byAgent},
		{route: "POST /muster/v1/agent/certificate-requests", body: `{"claim": "another"}`, may: byNobody},

		// The bad body keeps these from acting.
		{route: "POST /muster/v1/site/ca/rotate", body: "[", may: byAdmins},
		{route: "POST /muster/v1/site/ca/finish", body: "[", may: byAdmins},
		{route: "POST /muster/v1/site/admins/revoke", body: "[", may: byAdmins},
		{route: "POST /muster/v1/site/envoys/revoke", body: "[", may: byAdmins},
		{route: "POST /muster/v1/encryption-key", body: "[", may: byAdmins},
		{route: "GET /muster/v1/encryption-key", may: byAdmins},
		{route: "POST /muster/v1/peer/next-key", may: byManager},
		{route: "GET /muster/v1/site/ca", may: byAdmins},
		{route: "POST /muster/v1/hosts/{name}/revoke", may: byAdmins},
		{route: "POST /muster/v1/hosts/{name}/accept", may: byAdmins},
		{route: "POST /muster/v1/hosts/{name}/install", may: byAdmins},
		{route: "DELETE /muster/v1/hosts/{name}/install", may: byAdmins},
		{route: "POST /muster/v1/hosts/{name}/erase", request: "POST /muster/v1/hosts/h1/erase", may: byAdmins},
		// Anyone may report, and gets no order by it.
		{route: "POST /installer/v1/report", may: byAnyone},
		{route: "GET /installer/v1/disk", may: byNobody},
		{route: "POST /muster/v1/agent/renew", may: byAgent},
		{route: "POST /muster/v1/peer/old-envoys", may: byManager},
		{route: "POST /muster/v1/peer/clock", may: byManager},

		{route: "POST /members/v1/join", may: byNobody},
		{route: "POST /muster/v1/members/tokens", may: byAdmins},
		{route: "GET /muster/v1/members", may: byAdmins},
		{route: "DELETE /muster/v1/members", may: byAdmins},

		{route: "GET /muster/v1/backup", may: byAdmins},
		{route: "GET /muster/v1/backup/newest", may: byAdmins},
		{route: "POST /muster/v1/agent/escrow", may: byNobody},
		{route: "GET /muster/v1/restore", may: byAdmins},
		{route: "POST /muster/v1/restore/resume", may: byAdmins},
		{route: "POST /muster/v1/restore/hosts/{name}", request: "POST /muster/v1/restore/hosts/h1", may: byAdmins},
		{route: "POST /muster/v1/restore/namespaces/{namespace}/clusters/{name}", request: "POST /muster/v1/restore/namespaces/shop/clusters/web", may: byAdmins},

		// The agent's cluster has no jump host. Package jumphost tests one that has.
		{route: "GET /muster/v1/agent/jump/hosts", may: byNobody},
		{route: "POST /muster/v1/agent/jump/reboot", may: byNobody},
		{route: "POST /muster/v1/xds/credential", may: byAdmins},
		{route: "POST /envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources", may: byProxy},

		{route: "GET /muster/v1/peer/steps", request: "GET /muster/v1/peer/steps?once", may: byManager},
		{route: "POST /muster/v1/peer/calls/{host}", may: byManager},
		{route: "/muster/v1/peer/files/{digest}", request: "GET /muster/v1/peer/files/x", may: byManager},
		{route: "/muster/v1/peer/files/{digest}", request: "POST /muster/v1/peer/files/x", may: byManager},
	}
}

// resourceRights needs an entry for each kind: who may read and write it, in the namespace shop if it has one.
var resourceRights = map[string]struct{ read, write who }{
	"clusters":         {byShop, byAdmins | byOwner},
	"apps":             {byShop, byAdmins | byOwner},
	"snapshots":        {byShop, byAdmins | byOwner},
	"secrets":          {byAdmins | byOwner, byAdmins | byOwner},
	"events":           {byShop, byAdmins},
	"hosts":            {byReaders, byAdmins},
	"releases":         {byReaders, byAdmins},
	"images":           {byReaders, byAdmins},
	"siteconfigs":      {byReaders, byAdmins},
	"tenants":          {byReaders, byAdmins},
	"namespaces":       {byReaders, byAdmins},
	"clustertemplates": {byReaders, byAdmins},
	"pools":            {byAdmins | bySiteViewer, byAdmins},
	"members":          {byAdmins | bySiteViewer, byAdmins},
}

func resourceRows(t *testing.T, admin visitor) (rows []accessRow) {
	for _, group := range []string{"/api/v1", "/apis/muster.dev/v1"} {
		var served metav1.APIResourceList
		admin.site.Must(json.Unmarshal([]byte(admin.expect(http.StatusOK, "GET", group, "")), &served))
		for _, resource := range served.APIResources {
			if resource.Name == "apps/scale" {
				// It has rows of its own.
				continue
			}
			rights, known := resourceRights[resource.Name]
			if !known {
				t.Errorf("%s is served, and has no entry in resourceRights", resource.Name)
			}
			add := func(may who, request string) { rows = append(rows, accessRow{route: "/", request: request, may: may}) }
			path := group + "/" + resource.Name
			if resource.Namespaced {
				everywhere := rights.read & (byAdmins | bySiteViewer)
				add(everywhere, "GET "+path)
				add(everywhere, "GET "+path+"?watch=true")
				path = group + "/namespaces/shop/" + resource.Name
			}
			for _, request := range []string{"GET %s", "GET %s/x", "GET %s?watch=true"} {
				add(rights.read, fmt.Sprintf(request, path))
			}
			for _, request := range []string{"POST %s", "PUT %s/x", "PATCH %s/x", "DELETE %s/x", "DELETE %s?labelSelector=none"} {
				add(rights.write, fmt.Sprintf(request, path))
			}
		}
	}
	return rows
}

func (row accessRow) methodAndPath() (method, path string) {
	if row.request != "" {
		method, path, _ = strings.Cut(row.request, " ")
		return method, path
	}
	method, path, _ = strings.Cut(row.route, " ")
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if strings.HasPrefix(segment, "{") {
			segments[i] = "x"
		}
	}
	return method, strings.Join(segments, "/")
}

func TestEveryRoleOnEveryRoute(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machine := s.AddHosts(1)["h1"]
	former := visitAsTenant(s, "shop")
	s.Must(s.Tenants().Delete(t.Context(), "shop", metav1.DeleteOptions{}))
	onboard(s, "shop")
	host := holdHost(s, "shop", "web", api.ClusterSpec{})
	// Only a cluster that has run has a quorum to guard, which keeps the rows from draining its host.
	awaitAnswer(visitAsTenant(s, "shop"), clustersIn("shop")+"/web", `"reason":"Ready"`)
	revoked, admin := tokenFor(s, api.RoleAdmin, ""), visit(s, adminConfig(s, s.First))
	s.Must(s.RevokeToken(t.Context(), revoked.ID))
	callers := []struct {
		name string
		is   who
		visitor
	}{
		{"a stranger", byStranger, visitWithToken(s, s.First, "")},
		{"another site's administrator", byForger, visitSignedBy(s, pki.NewAuthority("muster", time.Now()), "muster:admins")},
		{"a join token", byJoinToken, visitWithToken(s, s.First, s.Token)},
		{"a join token dressed up", byJoinToken, visitWithToken(s, s.First, "muster1api"+s.Token[len("muster1"):strings.LastIndex(s.Token, ".")])},
		{"a revoked token", byRevokedToken, visitWithToken(s, s.First, revoked.Token)},
		{"an agent", byAgent, visitWithTLS(s, credentialsOf(s, machine))},
		{"the owner", byOwner, visitAsTenant(s, "shop")},
		{"another tenant", byOtherTenant, visitAsTenant(s, "default")},
		{"the name's former owner", byFormerTenant, former},
		{"a viewer of the site", bySiteViewer, visitWithToken(s, s.First, tokenFor(s, api.RoleViewer, "").Token)},
		{"a viewer of the namespace", byViewer, visitWithToken(s, s.First, tokenFor(s, api.RoleViewer, "shop").Token)},
		{"a viewer of another", byOtherViewer, visitWithToken(s, s.First, tokenFor(s, api.RoleViewer, "default").Token)},
		{"an administrator", byAdmin, admin},
		{"an administrator's token", byAdminToken, visitWithToken(s, s.First, tokenFor(s, api.RoleAdmin, "").Token)},
		{"a manager", byManager, visitInGroup(s, "muster:managers")},
		{"a proxy", byProxy, visitInGroup(s, "muster:xds")},
	}

	rows := append(routeRows(host.Status.Claim.UID), resourceRows(t, admin)...)
	var routes []string
	s.Must(json.Unmarshal([]byte(admin.expect(http.StatusOK, "GET", "/muster/v1/routes", "")), &routes))
	for _, route := range routes {
		if !slices.ContainsFunc(rows, func(row accessRow) bool { return row.route == route }) {
			t.Errorf("%q is served, and has no row in routeRows", route)
		}
	}
	for _, row := range rows {
		if !slices.Contains(routes, row.route) {
			t.Errorf("%q has a row, and is not served", row.route)
		}
		method, path := row.methodAndPath()
		for _, caller := range callers {
			response := caller.open(method, path, row.body)
			response.Body.Close()
			refused := response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden
			if may := row.may&caller.is != 0; refused == may || response.StatusCode == http.StatusTooManyRequests {
				t.Errorf("%s %s by %s: got %d, and allowed is %t", method, path, caller.name, response.StatusCode, may)
			}
		}
	}
}
