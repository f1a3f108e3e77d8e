package manager_test

import (
	"fmt"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/pki"
)

// Each change here is to a record that plans or statuses are made from. After it, no agent's plan may differ from what the records
// give, and no controller may find anything to do when it looks at everything again.
func TestNothingIsStaleAtRest(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddManager("m2")
	s.AddHosts(6)
	admin, shop := visit(s, adminConfig(s, s.First)), clustersIn("default")+"/shop"
	const secrets = "/api/v1/namespaces/default/secrets"
	post := func(path, body string) func() { return func() { admin.expect(http.StatusCreated, "POST", path, body) } }
	patch := func(path, body string) func() { return func() { admin.expect(http.StatusOK, "PATCH", path, body) } }
	remove := func(path string) func() { return func() { admin.expect(http.StatusOK, "DELETE", path, "") } }
	secret := func(name, key, value string) string {
		return fmt.Sprintf(`{"metadata": {"name": %q}, "stringData": {%q: %q}}`, name, key, value)
	}
	for _, step := range []struct {
		name   string
		change func()
	}{
		{"a cluster", func() { s.CreateCluster("shop", 1, 2) }},
		{"a Tenant", post(siteAPI+"/tenants", `{"metadata": {"name": "default"}}`)},
		{"its least wipe", patch(siteAPI+"/tenants/default", `{"spec": {"wipe": {"paths": ["/srv/bank"]}}}`)},
		{"manifests whose Secret is missing", patch(shop, `{"spec": {"manifests": [{"secret": "addons"}]}}`)},
		{"that Secret", post(secrets, secret("addons", "a.yaml", "# one"))},
		{"a change to it", patch(secrets+"/addons", secret("addons", "a.yaml", "# two"))},
		{"an App", post(siteAPI+"/namespaces/default/apps", `{"metadata": {"name": "web"}, "spec": {"cluster": "shop", "containers": [{"name": "a", "image": "a"}]}}`)},
		{"no manifests", patch(shop, `{"spec": {"manifests": null}}`)},
		{"the Secret's end", remove(secrets + "/addons")},
		{"a file whose Secret is missing", patch(shop, `{"spec": {"files": [{"name": "a.yaml", "secret": "tracing"}]}}`)},
		{"the file's Secret", post(secrets, secret("tracing", "a.yaml", "# one"))},
		{"a change to the file", patch(secrets+"/tracing", secret("tracing", "a.yaml", "# two"))},
		{"a host's zone", patch(siteAPI+"/hosts/h2", `{"metadata": {"labels": {"topology.kubernetes.io/zone": "a"}}}`)},
		{"a drain", patch(siteAPI+"/hosts/h2", `{"spec": {"drain": true}}`)},
		{"its end", patch(siteAPI+"/hosts/h2", `{"spec": {"drain": false}}`)},
		{"an idle host's address", patch(siteAPI+"/hosts/h6", `{"spec": {"address": "192.168.0.7"}}`)},
		{"the site's ranges", patch(siteAPI+"/siteconfigs/default", `{"spec": {"siteRanges": ["192.168.0.0/16"]}}`)},
		{"the site's mirror", patch(siteAPI+"/siteconfigs/default", `{"spec": {"registries": {"docker.io": {"mirrors": ["https://mirror.example"]}}}}`)},
		{"a kubeconfig", func() {
			_, err := s.ClusterCredential(t.Context(), "default", "shop", api.CredentialRequest{PublicKey: pki.NewKey().PublicPEM()})
			s.Must(err)
		}},
		{"a Release", func() { s.AddRelease("v1.34.4") }},
		{"a change while the site is frozen", func() {
			s.SetFrozen(true)
			s.PatchSpec("shop", `{"version": "v1.34.4", "workers": [{"name": "general", "count": 3, "standby": 1}]}`)
			s.Settle()
			s.SetFrozen(false)
		}},
		{"the App's end", remove(siteAPI + "/namespaces/default/apps/web")},
		{"the cluster's end", func() { s.DeleteCluster("shop") }},
	} {
		t.Log(step.name)
		step.change()
		awaitAgents(s)
		for _, change := range s.Rescan() {
			t.Errorf("after %s, a rescan changed %s/%s from\n%+v to\n%+v", step.name, change.Kind.Name, change.Key, change.Before, change.After)
		}
	}
}

// awaitAgents waits until no status says that anything is under way. One that a missed trigger has left so fails the test here.
func awaitAgents(s *managertest.Site) {
	s.T.Helper()
	s.Eventually("nothing is under way", func() error {
		s.Settle()
		view := s.Records()
		var conditions []metav1.Condition
		for cluster := range record.Clusters.All(view) {
			conditions = append(conditions, cluster.Status.Conditions...)
		}
		for app := range record.Apps.All(view) {
			conditions = append(conditions, app.Status.Conditions...)
		}
		for _, c := range conditions {
			if c.Reason == api.ReasonProgressing || c.Reason == api.ReasonDeleting {
				return fmt.Errorf("%s: %s", c.Type, c.Message)
			}
		}
		return nil
	})
}
