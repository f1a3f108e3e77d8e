package manager_test

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
)

const (
	siteAPI        = "/apis/muster.dev/v1"
	defaultSecrets = "/api/v1/namespaces/default/secrets"
)

// readUntil returns a watch's events up to the first that has a word.
func readUntil(t *testing.T, watch begun, word string) string {
	t.Helper()
	defer watch.Body.Close()
	var seen strings.Builder
	for events := bufio.NewScanner(watch.Body); events.Scan(); {
		if fmt.Fprintln(&seen, events.Text()); strings.Contains(events.Text(), word) {
			return seen.String()
		}
	}
	t.Fatalf("the watch ended without %q: %s", word, &seen)
	return ""
}

func TestTenantSeesItsHostsAndNothingOfOthers(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(1)
	admin, tenant := visit(s, adminConfig(s, s.First)), visitAsTenant(s, "default")
	watch := tenant.open("GET", siteAPI+"/hosts?watch=true&timeoutSeconds=90", "")
	// h1 first serves a rival, so that its history has the rival's name.
	holdHost(s, "rival", "rival-old", api.ClusterSpec{})
	s.Must(s.Clusters("rival").Delete(t.Context(), "rival-old", metav1.DeleteOptions{}))
	s.AwaitPhase("h1", api.HostAvailable)
	admin.expect(http.StatusOK, "POST", "/muster/v1/hosts/h1/clear", "")
	holdHost(s, "default", "web", api.ClusterSpec{})
	s.AddHosts(2)
	holdHost(s, "rival", "rival-new", api.ClusterSpec{})
	admin.expect(http.StatusCreated, "POST", siteAPI+"/tenants", `{"metadata": {"name": "rival"}}`)
	// The BMC has no Secret, so it is never called.
	admin.expect(http.StatusOK, "PATCH", siteAPI+"/hosts/h1",
		`{"metadata": {"annotations": {"copy": "127.0.0.99"}}, "spec": {"bmc": {"address": "ipmi://127.0.0.99", "credentials": {"name": "bmc-login"}}}}`)
	s.AwaitHost("h1", "has a BMC condition", func(h *api.Host) bool { return strings.Contains(fmt.Sprint(h.Status.Conditions), "bmc-login") })
	wantWords(t, admin.expect(http.StatusOK, "GET", "/api/v1/namespaces/default/events", ""), "rival-old")

	private := []string{"rival", "127.0.0.99", "bmc", "BMC", `"h2"`, `"h3"`, "remainingItemCount"}
	for path, own := range map[string]string{
		siteAPI + "/hosts": `"h1"`, siteAPI + "/hosts?limit=1": `"h1"`, siteAPI + "/hosts/h1": "default/web",
		siteAPI + "/hosts?labelSelector=muster.dev/namespace!=default": `"items":[]`,
		siteAPI + "/tenants": `"default"`, "/api/v1/namespaces": `"default"`, "/api/v1/namespaces/default/events": "claimed h1",
	} {
		answer := tenant.expect(http.StatusOK, "GET", path, "")
		wantWords(t, answer, own)
		wantNone(t, answer, private...)
	}
	for _, path := range []string{siteAPI + "/hosts/h2", siteAPI + "/hosts/h3", siteAPI + "/tenants/rival", "/api/v1/namespaces/rival"} {
		tenant.expect(http.StatusNotFound, "GET", path, "")
	}
	wantNone(t, readUntil(t, tenant.open("GET", siteAPI+"/hosts?watch=true&timeoutSeconds=90", ""), `"h1"`), private...)
	s.DeleteCluster("web")
	wantNone(t, readUntil(t, watch, `"DELETED"`), private...)
	tenant.expect(http.StatusForbidden, "GET", "/muster/v1/hosts/h1/logs/etcd", "")
}

func TestBMCSecretsAreHiddenEvenInATenantsNamespace(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	admin, tenant := visit(s, adminConfig(s, s.First)), visitAsTenant(s, "default")
	secret := func(name, data string) string {
		return `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "` + name + `"}, "stringData": ` + data + `}`
	}
	const login = `{"username": "root", "password": "calvin"}`
	start, err := s.Secrets("default").List(t.Context(), metav1.ListOptions{})
	s.Must(err)
	admin.expect(http.StatusCreated, "POST", defaultSecrets, secret("hidden-early", login))
	admin.expect(http.StatusCreated, "POST", defaultSecrets, secret("hidden-ca", `{"ca.crt": "x"}`))
	admin.expect(http.StatusCreated, "POST", siteAPI+"/hosts", `{"metadata": {"name": "h1"}, "spec": {"bmc": {"address": "redfish://127.0.0.99",
		"credentials": {"name": "hidden-missing"}, "tls": {"caRef": {"name": "hidden-ca"}}}}}`)
	admin.expect(http.StatusOK, "DELETE", siteAPI+"/hosts/h1", "")

	for _, name := range []string{"hidden-early", "hidden-ca"} {
		tenant.expect(http.StatusNotFound, "GET", defaultSecrets+"/"+name, "")
		tenant.expect(http.StatusForbidden, "PATCH", defaultSecrets+"/"+name, "{}")
		tenant.expect(http.StatusNotFound, "PATCH", defaultSecrets+"/"+name+"?dryRun=All", "{}")
		tenant.expect(http.StatusForbidden, "PATCH", defaultSecrets+"/"+name+"?fieldManager=t", secret(name, "{}"))
		tenant.expect(http.StatusNotFound, "DELETE", defaultSecrets+"/"+name, "")
	}
	tenant.expect(http.StatusForbidden, "POST", defaultSecrets, secret("hidden-missing", login))
	wantNone(t, tenant.expect(http.StatusOK, "DELETE", defaultSecrets, ""), "hidden")
	admin.expect(http.StatusOK, "DELETE", defaultSecrets+"/hidden-early", "")

	tenant.expect(http.StatusCreated, "POST", defaultSecrets, secret("mine", login))
	listed := tenant.expect(http.StatusOK, "GET", defaultSecrets, "")
	wantWords(t, listed, "mine")
	history := tenant.open("GET", defaultSecrets+"?watch=true&timeoutSeconds=90&resourceVersion="+start.ResourceVersion, "")
	wantNone(t, listed+readUntil(t, history, "mine"), "hidden")
}

func TestNoClusterAndNoAppCanUseABMCsSecret(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(1)
	admin, tenant := visit(s, adminConfig(s, s.First)), visitAsTenant(s, "default")
	for _, name := range []string{"bmc", "db"} {
		admin.expect(http.StatusCreated, "POST", defaultSecrets, `{"metadata": {"name": "`+name+`"}, "stringData": {"username": "", "password": "x"}}`)
	}
	// Without a username the BMC is never called.
	admin.expect(http.StatusCreated, "POST", siteAPI+"/hosts",
		`{"metadata": {"name": "h9"}, "spec": {"bmc": {"address": "ipmi://127.0.0.99", "credentials": {"name": "bmc"}}}}`)
	holdHost(s, "default", "web", api.ClusterSpec{})
	s.AwaitReason("web", api.ReasonReady)
	tenant.expect(http.StatusCreated, "POST", siteAPI+"/namespaces/default/apps", `{"metadata": {"name": "a"}, "spec": {"cluster": "web",
		"containers": [{"name": "a", "image": "a", "envFrom": [{"secretRef": {"name": "bmc"}}, {"secretRef": {"name": "db"}}]}]}}`)
	await := func(path, words string) {
		s.Eventually(path+" says "+words, func() error {
			if answer := tenant.expect(http.StatusOK, "GET", siteAPI+"/namespaces/default/"+path, ""); !strings.Contains(answer, words) {
				return errors.New(answer)
			}
			return nil
		})
	}
	await("apps/a", `lacks Secret \"bmc\".`)
	s.PatchSpec("web", `{"manifests": [{"secret": "bmc"}]}`)
	await("clusters/web", `names Secret \"bmc\"`)
}

func TestARefusalNamesNoOtherTenant(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(2)
	holdHost(s, "rival", "rival-web", api.ClusterSpec{Network: api.Network{PodCIDRs: []string{"10.200.0.0/16"}}})
	s.Must(applyCluster(s, "web", "controlPlane: {count: 1}, network: {podCIDRs: [10.200.0.0/17]}"))
	_, why := s.AwaitReason("web", api.ReasonUnschedulable)
	wantWords(t, why, "overlaps 10.200.0.0/16")
	wantNone(t, why+visitAsTenant(s, "default").expect(http.StatusOK, "GET", "/api/v1/namespaces/default/events", ""), "rival")
}
