package manager_test

import (
	"net/http"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
)

func TestAViewerSeesNoSecret(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(1)
	admin, tenant := visit(s, adminConfig(s, s.First)), visitAsTenant(s, "bank")
	ofSite, ofBank := visitWithToken(s, s.First, tokenFor(s, api.RoleViewer, "").Token), visitWithToken(s, s.First, tokenFor(s, api.RoleViewer, "bank").Token)
	onboard(s, "rival")
	holdHost(s, "bank", "web", api.ClusterSpec{})
	const copied = `"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}`
	tenant.expect(http.StatusOK, "PATCH", clustersIn("bank")+"/web", `{"metadata": {`+copied+`}, "spec": {"paused": true,
		"extraArgs": {"apiServer": {"oidc-client-id": "hunter2"}}, "workers": [{"name": "w", "count": 0, "kubelet": {"extraArgs": {"provider-id": "hunter2"}}}]}}`)
	tenant.expect(http.StatusCreated, "POST", siteAPI+"/namespaces/bank/apps", `{"metadata": {"name": "teller", `+copied+`}, "spec": {"cluster": "web",
		"containers": [{"name": "a", "image": "a", "command": ["hunter2"], "args": ["-p", "hunter2"], "env": [{"name": "DSN", "value": "hunter2"}]}]}}`)
	admin.expect(http.StatusCreated, "POST", "/api/v1/namespaces/ops/secrets", `{"metadata": {"name": "pull"}, "stringData": {"username": "u", "password": "hunter2"}}`)
	admin.expect(http.StatusOK, "PATCH", siteAPI+"/siteconfigs/default", `{"metadata": {`+copied+`}, "spec": {
		"registries": {"mirror.example": {"authRef": {"namespace": "ops", "name": "pull"}, "tenants": ["rival"]}},
		"proxy": {"https": "http://127.0.0.1:1", "authRef": {"namespace": "ops", "name": "pull"}, "tenants": ["rival"]}}}`)
	// The BMC has no Secret, so it is never called.
	admin.expect(http.StatusOK, "PATCH", siteAPI+"/hosts/h1",
		`{"metadata": {`+copied+`}, "spec": {"tenant": "rival", "bmc": {"address": "ipmi://127.0.0.99", "credentials": {"name": "bmc-login"}}}}`)
	admin.expect(http.StatusBadGateway, "POST", "/muster/v1/hosts/h1/power", `{"action": "on"}`)
	awaitAnswer(admin, "/api/v1/namespaces/default/events", "bmc-login")

	for path, word := range map[string]string{
		clustersIn("bank"): "oidc-client-id", siteAPI + "/namespaces/bank/apps": "DSN", siteAPI + "/hosts": "bank/web", siteAPI + "/siteconfigs": "mirror.example",
		siteAPI + "/tenants": "bank", "/api/v1/namespaces/bank/events": "claimed h1", "/api/v1/namespaces/default/events": "items",
	} {
		wide, narrow := ofSite.expect(http.StatusOK, "GET", path, ""), ofBank.expect(http.StatusOK, "GET", path, "")
		wantWords(t, wide, word)
		wantWords(t, narrow, word)
		wantNone(t, wide+narrow, "hunter2", "127.0.0.99", "bmc-login")
		wantNone(t, narrow+tenant.expect(http.StatusOK, "GET", path, ""), "rival")
	}
	wantNone(t, readUntil(t, ofSite.open("GET", siteAPI+"/apps?watch=true&timeoutSeconds=90", ""), "teller"), "hunter2")
	wantWords(t, tenant.expect(http.StatusOK, "GET", siteAPI+"/namespaces/bank/apps", ""), `"value":"hunter2"`)

	view := s.Records()
	served := record.Hosts.Get(view, "h1").DeepCopy()
	served.Status.LastServed = &api.LastServed{Namespace: "rival"}
	for _, caller := range []*auth.Caller{{Role: api.RoleTenant, Namespaces: []string{"bank"}}, {Role: api.RoleViewer, Viewed: []string{"bank"}}} {
		if shown := caller.Show(view, served).(*api.Host); shown.Status.LastServed != nil {
			t.Errorf("a %s sees %+v", caller.Role, shown.Status.LastServed)
		}
	}

	t.Log("were a guard to let them pass, those without the role would still be shown nothing, and own nothing")
	for _, caller := range []*auth.Caller{{}, {Role: api.RoleAgent}, {Role: "later", Namespaces: []string{"ops", "bank"}}, {Role: api.RoleViewer, ViewsSite: true}} {
		if caller.Show(view, record.Secrets.Get(view, "ops/pull")) != nil || caller.Show(view, record.Sites.Get(view, record.SiteName)) != nil ||
			caller.Owns("bank") || caller.Holds(view, "h1") {
			t.Errorf("%+v has rights", caller)
		}
	}
}
