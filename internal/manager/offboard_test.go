package manager_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/pki"
)

const bankSecrets = "/api/v1/namespaces/bank/secrets"

var giveUpAll = api.OffboardRequest{EraseVolumes: true, EraseSnapshots: true, IgnoreProtection: true}

// awaitOffboarding waits until it waits for these words or, without any, has ended.
func awaitOffboarding(s *managertest.Site, namespace, words string) {
	s.T.Helper()
	s.Eventually("the offboarding of "+namespace+" is at "+words, func() error {
		state, err := s.Offboarding(s.T.Context(), namespace)
		if err == nil && (state.Running != (words != "") || !strings.Contains(state.WaitsFor, words)) {
			err = fmt.Errorf("it is %+v", state)
		}
		return err
	})
}

func awaitAnswer(v visitor, path, words string) {
	v.site.T.Helper()
	v.site.Eventually(path+" says "+words, func() error {
		if answer := v.expect(http.StatusOK, "GET", path, ""); !strings.Contains(answer, words) {
			return errors.New(answer)
		}
		return nil
	})
}

// runCluster makes a cluster of one host in the namespace bank, waits until it is ready, and returns that host.
func runCluster(s *managertest.Site, name string, spec api.ClusterSpec) string {
	s.T.Helper()
	host := holdHost(s, "bank", name, spec)
	s.Eventually(name+" is ready", func() error {
		cluster, err := s.Clusters("bank").Get(s.T.Context(), name, metav1.GetOptions{})
		if err == nil && cluster.Blocker().Reason != api.ReasonReady {
			err = fmt.Errorf("its conditions are %+v", cluster.Status.Conditions)
		}
		return err
	})
	return host.Name
}

// heardWarnings collects what a manager warns of.
type heardWarnings struct{ strings.Builder }

func (w *heardWarnings) HandleWarningHeader(_ int, _, text string) { w.WriteString(text) }

var _ rest.WarningHandler = (*heardWarnings)(nil)

func TestOffboardingLeavesNothingForTheNextOwnerOfTheName(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	provider := newIdentityProvider(t, s)
	provider.restart(s.First, 0, auth.OIDC{TenantGroups: []string{"first-team=bank"}})
	machines := s.AddHosts(2)
	admin, old, oldLogin := visit(s, adminConfig(s, s.First)), visitAsTenant(s, "bank"), provider.signIn(s.First, "first-team")
	start := fmt.Sprint(s.Records().Revision())
	admin.expect(http.StatusCreated, "POST", "/api/v1/namespaces", `{"metadata": {"name": "bank", "labels": {"team": "old-team"}}}`)
	admin.expect(http.StatusCreated, "POST", "/api/v1/namespaces/bank2/secrets", `{"metadata": {"name": "neighbour"}}`)
	admin.expect(http.StatusCreated, "POST", bankSecrets, `{"metadata": {"name": "old-login"}, "stringData": {"username": "u", "password": "p"}}`)
	admin.expect(http.StatusCreated, "POST", bankSecrets, `{"metadata": {"name": "site-bmc"}}`)
	admin.expect(http.StatusCreated, "POST", siteAPI+"/hosts",
		`{"metadata": {"name": "h9"}, "spec": {"bmc": {"address": "ipmi://127.0.0.99", "credentials": {"namespace": "bank", "name": "site-bmc"}}}}`)
	admin.expect(http.StatusCreated, "POST", "/api/v1/namespaces/ops/secrets", `{"metadata": {"name": "pull"}, "stringData": {"username": "u", "password": "p"}}`)
	pullWith := func(secret string) {
		admin.expect(http.StatusOK, "PATCH", siteAPI+"/siteconfigs/default", `{"spec": {"registries": {"mirror.example": {"authRef": `+secret+`, "tenants": ["bank", "bank2"]}}}}`)
	}
	pullWith(`{"namespace": "bank", "name": "old-login"}`)
	_, err := s.Offboard(t.Context(), "bank", giveUpAll)
	refusedWith(t, err, "the SiteConfig uses its Secret old-login")
	pullWith(`{"namespace": "ops", "name": "pull"}`)
	// More than one transaction takes.
	for i := range 70 {
		old.expect(http.StatusCreated, "POST", bankSecrets, fmt.Sprintf(`{"metadata": {"name": "old-%d", "finalizers": ["example.com/hold"]}}`, i))
	}
	withData, silent := runCluster(s, "old-db", api.ClusterSpec{}), runCluster(s, "old-web", api.ClusterSpec{})
	old.expect(http.StatusOK, "PATCH", clustersIn("bank")+"/old-db", `{"spec": {"deletionProtection": true}}`)
	dataSite{Site: s, machines: machines}.bind(withData)
	old.expect(http.StatusOK, "PATCH", clustersIn("bank")+"/old-web", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	old.expect(http.StatusCreated, "POST", siteAPI+"/namespaces/bank/apps", `{"metadata": {"name": "old-app"}, "spec": {"cluster": "absent", "containers": [{"name": "a", "image": "a"}]}}`)
	_, err = old.ClusterCredential(t.Context(), "bank", "old-web", api.CredentialRequest{PublicKey: pki.NewKey().PublicPEM()})
	s.Must(err)
	order, err := old.OrderSnapshot(t.Context(), "bank", "old-db")
	s.Must(err)
	awaitAnswer(old, siteAPI+"/namespaces/bank/snapshots", order.Name)
	traces, digest := []string{"old-"}, record.Snapshots.Get(s.Records(), "bank/"+order.Name).Status.Digest
	for cluster := range record.Clusters.All(s.Records()) {
		traces = append(traces, string(cluster.UID))
	}

	t.Log("a dry run, and an order that lacks a flag, change nothing")
	state, err := s.Offboard(t.Context(), "bank", api.OffboardRequest{DryRun: true})
	s.Must(err)
	wantWords(t, fmt.Sprint(state), "--erase-volumes --erase-snapshots --ignore-protection", "old-db", "old-app", "old-69", order.Name, "first-team", "host clear --from bank")
	for flag, request := range map[string]api.OffboardRequest{
		"the volumes on " + withData: {EraseSnapshots: true, IgnoreProtection: true},
		"every snapshot":             {EraseVolumes: true, IgnoreProtection: true},
		"protected cluster old-db":   {EraseVolumes: true, EraseSnapshots: true},
	} {
		_, err = s.Offboard(t.Context(), "bank", request)
		refusedWith(t, err, flag, "muster offboard bank --erase-volumes --erase-snapshots --ignore-protection")
	}
	_, err = s.Offboard(t.Context(), "bnak", giveUpAll)
	refusedWith(t, err, "Did you mean bank?")
	wantNone(t, old.expect(http.StatusOK, "GET", clustersIn("bank"), ""), "deletionTimestamp")

	t.Log("rights end first, and a silent host keeps the name taken across a manager's restart")
	machines[silent].StopAgent()
	_, err = s.Offboard(t.Context(), "bank", giveUpAll)
	s.Must(err)
	old.expect(http.StatusUnauthorized, "GET", bankSecrets, "")
	oldLogin.expect(http.StatusForbidden, "GET", bankSecrets, "")
	s.StopManager()
	s.StartManager()
	awaitOffboarding(s, "bank", "muster host forget "+silent)
	wantWords(t, admin.expect(http.StatusForbidden, "POST", siteAPI+"/tenants", `{"metadata": {"name": "bank"}}`), "being offboarded")
	admin.expect(http.StatusForbidden, "POST", bankSecrets, `{"metadata": {"name": "late"}}`)
	machines[silent].Start()
	awaitOffboarding(s, "bank", "")

	wantWords(t, admin.expect(http.StatusOK, "GET", siteAPI+"/siteconfigs/default", ""), `"tenants":["bank2"]`)
	view := s.Records()
	for _, kind := range record.Kinds() {
		for stored := range view.Scan(kind, "", "") {
			// The site keeps, for its administrators, what its hosts have done. The managers' shares of the work follow by themselves.
			if event, ok := stored.(*corev1.Event); ok && event.InvolvedObject.Kind == "Host" || kind == record.Hosts.Kind || kind == record.Members.Kind {
				continue
			}
			encoded, err := json.Marshal(stored)
			s.Must(err)
			wantNone(t, kind.Name+" "+string(encoded), append(traces, `"role":"tenant"`)...)
		}
	}
	if record.Secrets.Get(view, "bank2/neighbour") == nil || record.Secrets.Get(view, "bank/site-bmc") == nil || len(machines[withData].Volumes()) > 0 {
		t.Errorf("a Secret that was not the tenant's is gone, or these volumes are left: %v", machines[withData].Volumes())
	}
	s.Eventually("the snapshot's file is gone", func() error {
		return filepath.WalkDir(s.First.Dir, func(path string, _ fs.DirEntry, _ error) error {
			if strings.Contains(path, strings.TrimPrefix(digest, "sha256:")) {
				return errors.New(path)
			}
			return nil
		})
	})

	t.Log("the next team sees nothing of the first, which sees nothing of the next")
	next := visitAsTenant(s, "bank")
	next.expect(http.StatusCreated, "POST", bankSecrets, `{"metadata": {"name": "new"}}`)
	for _, path := range []string{bankSecrets, clustersIn("bank"), siteAPI + "/namespaces/bank/snapshots", "/api/v1/namespaces/bank/events", "/api/v1/namespaces", siteAPI + "/hosts"} {
		wantNone(t, next.expect(http.StatusOK, "GET", path, ""), "old-", "site-bmc")
	}
	next.expect(http.StatusNotFound, "GET", "/muster/v1/namespaces/bank/snapshots/"+order.Name+"/file", "")
	next.expect(http.StatusNotFound, "POST", "/muster/v1/namespaces/bank/clusters/old-db/restore", "{}")
	next.expect(http.StatusCreated, "POST", bankSecrets, `{"metadata": {"name": "old-login"}}`)
	wantNone(t, wantEnd(t, next.open("GET", bankSecrets+"?watch=true&timeoutSeconds=5&resourceVersion="+start, "")), "old-")
	old.expect(http.StatusUnauthorized, "GET", bankSecrets, "")
	provider.await(s.First)
	_, err = s.ConfirmTokens(t.Context(), api.Confirmation{All: true})
	s.Must(err)
	wantWords(t, oldLogin.expect(http.StatusForbidden, "GET", bankSecrets, ""), "offboarded", "muster token confirm oidc:bank")
	_, err = s.ConfirmTokens(t.Context(), api.Confirmation{IDs: []string{"oidc:bank"}})
	s.Must(err)
	oldLogin.expect(http.StatusOK, "GET", bankSecrets, "")
}

func TestANewTenantSeesNeitherTheHistoryNorTheHostsOfTheOldOne(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machine, old := s.AddHosts(1)["h1"], visitAsTenant(s, "bank")
	old.expect(http.StatusCreated, "POST", bankSecrets, `{"metadata": {"name": "old-secret"}}`)
	old.expect(http.StatusCreated, "POST", bankSecrets, `{"metadata": {"name": "kept"}}`)
	runCluster(s, "old-web", api.ClusterSpec{})
	old.expect(http.StatusOK, "PATCH", clustersIn("bank")+"/old-web", `{"spec": {"backup": {"skipLast": true}}}`)
	then := fmt.Sprint(s.Records().Revision())
	machine.StopAgent()
	s.AwaitHost("h1", "is silent", func(h *api.Host) bool { return !managertest.IsConnected(h) })
	old.expect(http.StatusOK, "DELETE", bankSecrets+"/old-secret", "")
	s.Must(old.Clusters("bank").Delete(t.Context(), "old-web", metav1.DeleteOptions{}))
	awaitAnswer(old, clustersIn("bank"), `"items":[]`)
	s.AwaitPhase("h1", api.HostQuarantined)
	old.expect(http.StatusOK, "GET", siteAPI+"/hosts/h1", "")
	s.Must(s.Tenants().Delete(t.Context(), "bank", metav1.DeleteOptions{}))

	config, warnings := adminConfig(s, s.First), &heardWarnings{}
	config.WarningHandler = warnings
	_, err := visit(s, config).Tenants().Create(t.Context(), &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "bank"}}, metav1.CreateOptions{})
	s.Must(err)
	wantWords(t, warnings.String(), "secrets kept", "events", "muster offboard bank")

	next := visitAsTenant(s, "bank")
	for _, caller := range []visitor{next, visitWithToken(s, s.First, tokenFor(s, api.RoleViewer, "bank").Token)} {
		caller.expect(http.StatusGone, "GET", clustersIn("bank")+"?resourceVersionMatch=Exact&resourceVersion="+then, "")
		history := wantEnd(t, caller.open("GET", clustersIn("bank")+"?watch=true&timeoutSeconds=5&resourceVersion="+then, ""))
		wantWords(t, history, "too old")
		wantNone(t, history+caller.expect(http.StatusOK, "GET", siteAPI+"/hosts", "")+caller.expect(http.StatusOK, "GET", "/api/v1/namespaces/default/events", ""), "old-web", "h1")
	}
	next.expect(http.StatusGone, "GET", bankSecrets+"?resourceVersionMatch=Exact&resourceVersion="+then, "")
	for _, request := range []string{"GET logs/etcd", "GET checks", "POST erase-volumes", "POST drain", "POST replacement"} {
		method, path, _ := strings.Cut(request, " ")
		next.expect(http.StatusForbidden, method, "/muster/v1/hosts/h1/"+path, "")
	}

	t.Log("nor does it see the host leave")
	now := fmt.Sprint(s.Records().Revision())
	machine.Start()
	s.AwaitPhase("h1", api.HostAvailable)
	wantNone(t, wantEnd(t, next.open("GET", siteAPI+"/hosts?watch=true&timeoutSeconds=1&resourceVersion="+now, "")), "old-web")
}

func TestDeletingANamespaceEndsItsTenant(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	admin := visit(s, adminConfig(s, s.First))
	admin.expect(http.StatusCreated, "POST", "/api/v1/namespaces", `{"metadata": {"name": "created"}}`)
	for _, namespace := range []string{"created", "implied"} {
		old, events := visitAsTenant(s, namespace), "/api/v1/namespaces/"+namespace+"/events"
		admin.expect(http.StatusCreated, "POST", events, `{"metadata": {"name": "old-event"}, "involvedObject": {"namespace": "`+namespace+`"}}`)
		admin.expect(http.StatusOK, "DELETE", "/api/v1/namespaces/"+namespace+"?dryRun=All", "")
		wantWords(t, old.expect(http.StatusOK, "GET", events, ""), "old-event")
		admin.expect(http.StatusOK, "DELETE", "/api/v1/namespaces/"+namespace, "")
		old.expect(http.StatusUnauthorized, "GET", "/version", "")
		wantNone(t, visitAsTenant(s, namespace).expect(http.StatusOK, "GET", events, ""), "old-event")
		old.expect(http.StatusUnauthorized, "GET", "/version", "")
	}
}

func TestARestoredOffboardingSparesTheNextOwner(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machine := s.AddHosts(1)["h1"]
	onboard(s, "bank")
	runCluster(s, "old-web", api.ClusterSpec{})
	machine.StopAgent()
	_, err := s.Offboard(t.Context(), "bank", giveUpAll)
	s.Must(err)
	awaitOffboarding(s, "bank", "silent")
	restoreSiteFrom(s, backUpSite(s))
	review, err := s.ReviewRestore(t.Context())
	s.Must(err)
	wantWords(t, fmt.Sprint(review.Differences), "muster offboard bank --dry-run")
	_, err = s.Offboard(t.Context(), "bank", giveUpAll)
	refusedWith(t, err, "frozen")

	admin := visit(s, adminConfig(s, s.First))
	admin.expect(http.StatusCreated, "POST", bankSecrets, `{"metadata": {"name": "taken-back"}}`)
	_, err = s.ResumeRestore(t.Context())
	s.Must(err)
	s.Eventually("the order is dropped", func() error {
		if record.Offboardings.Get(s.Records(), "bank") != nil {
			return errors.New("it is stored")
		}
		return nil
	})
	admin.expect(http.StatusOK, "GET", bankSecrets+"/taken-back", "")
}
