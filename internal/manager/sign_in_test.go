package manager_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func TestAPersonsCertificateHasTheirOwnNameAndNoMoreRightsThanTheirRole(t *testing.T) {
	s := newFleetSite(t, 1)
	onboard(s.Site, "shop")
	holdHost(s.Site, "shop", "web", api.ClusterSpec{})
	provider := newIdentityProvider(t, s.Site)
	provider.restart(s.First, 0, auth.OIDC{TenantGroups: []string{"sales=shop"}, NamespaceViewerGroups: []string{"support=shop"}, ViewerGroups: []string{"audit"}})
	for groups, want := range map[string]string{
		"sales system:masters":  "oidc:ada [muster:admins oidc:sales oidc:system:masters]",
		"support muster:admins": "oidc:ada [oidc:muster:admins oidc:support]",
		"audit":                 "for its tenant",
		"nobody":                "has a role here",
	} {
		person, got := provider.signIn(s.First, strings.Fields(groups)...), ""
		credential, err := person.PersonalCredential(t.Context(), "shop", "web", api.PersonalRequest{PublicKey: pki.NewKey().PublicPEM()})
		if got = fmt.Sprint(err); err == nil {
			leaf := pki.ParseBundle(credential.Certificate)[0]
			got = fmt.Sprint(leaf.Subject.CommonName, " ", slices.Sorted(slices.Values(slices.DeleteFunc(leaf.Subject.Organization, func(group string) bool {
				return strings.HasPrefix(group, protocol.KubeconfigGroupPrefix)
			}))))
			if time.Until(leaf.NotAfter) > 15*time.Minute {
				t.Errorf("it lasts until %s", leaf.NotAfter)
			}
		}
		s.says(got, want)
	}
	viewer := provider.signIn(s.First, "support")
	s.says(viewer.expect(http.StatusBadRequest, "POST", api.ActionPrefix+"/namespaces/shop/clusters/web/login", fmt.Sprintf(`{"ttl": "2h", "publicKey": %q}`, pki.NewKey().PublicPEM())), "to 1h0m0s")
	s.says(viewer.expect(http.StatusCreated, "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", "{}"), `"username":"oidc:ada"`, `"muster.dev/views":["shop"]`)
	for question, want := range map[string]bool{"list clusters shop": true, "delete clusters shop": false, "get secrets shop": false, "list clusters bank": false} {
		words := strings.Fields(question)
		s.says(viewer.expect(http.StatusCreated, "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
			fmt.Sprintf(`{"spec": {"resourceAttributes": {"verb": %q, "resource": %q, "namespace": %q}}}`, words[0], words[1], words[2])), fmt.Sprint(`"allowed":`, want))
	}
	wantNone(t, viewer.expect(http.StatusCreated, "POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", `{"spec": {"namespace": "shop"}}`), "secrets", "delete")
}

func TestEveryAPIServerAcceptsAnIssuerBeforeAnyIssuesAsIt(t *testing.T) {
	s := newFleetSite(t, 3)
	s.CreateCluster("shop", 3, 0)
	cluster, _ := s.AwaitReason("shop", api.ReasonReady)
	anyone, path := visitWithToken(s.Site, s.First, ""), api.IssuersPath+string(cluster.UID)
	anyone.expect(http.StatusNotFound, "GET", path+"/keys", "")

	accepted := make(chan map[string][]string, 1)
	accepted <- map[string][]string{"h1": {protocol.DefaultIssuer}, "h2": {protocol.DefaultIssuer}, "h3": {protocol.DefaultIssuer}}
	for name, machine := range s.machines {
		machine.OnPlan(func(node *protocol.Node) string {
			all := <-accepted
			defer func() { accepted <- all }()
			if issuers := node.Options[protocol.TierAPI].Issuers; len(issuers) > 0 {
				all[name] = issuers
			}
			for other, issuers := range all {
				if !slices.Contains(issuers, all[name][0]) {
					t.Errorf("%s issues as %s, and %s accepts only %v", name, all[name][0], other, issuers)
				}
			}
			return ""
		})
	}
	issuesAs := func(want string) {
		t.Helper()
		s.AwaitReason("shop", api.ReasonReady)
		for host := range s.machines {
			if got := plan.ForHost(s.Records(), host).Node.Options[protocol.TierAPI].Issuers; len(got) != 2 || got[0] != want {
				t.Errorf("%s has the issuers %v, and should issue as %s", host, got, want)
			}
		}
	}
	s.PatchSpec("shop", `{"serviceAccounts": {"publishAt": "https://muster.example.com/"}}`)
	issuesAs("https://muster.example.com" + path)
	s.says(anyone.expect(http.StatusOK, "GET", path+"/.well-known/openid-configuration", ""), `"issuer":"`+s.cluster("shop").Status.ServiceAccountIssuer+`"`)
	wantNone(t, anyone.expect(http.StatusOK, "GET", path+"/keys", ""), `"d"`)
	s.PatchSpec("shop", `{"serviceAccounts": null}`)
	issuesAs(protocol.DefaultIssuer)
	anyone.expect(http.StatusNotFound, "GET", path+"/keys", "")
}

func TestTheAlertsAreAboutMetricsThatExist(t *testing.T) {
	s := newFleetSite(t, 1)
	promtool := testenv.Tool(t, "/usr/local/lib/muster/tools/promtool")
	onboard(s.Site, "bank")
	s.Must(s.tryTemplate("cluster: {controlPlane: {count: 1}}"))
	s.Must(s.tryCluster("shop", "template: standard"))
	s.AwaitReason("shop", api.ReasonReady)
	s.Eventually("it has a snapshot", func() error { return wantEqual(len(record.SnapshotsNamed(s.Records(), "default", "shop")), 1) })
	metrics := visit(s.Site, adminConfig(s.Site, s.First)).expect(http.StatusOK, "GET", "/metrics", "")
	s.says(metrics,
		fmt.Sprintf(`muster_cluster_info{cluster="shop",revision="1",template="standard",tenant="default",version=%q} 1`, managertest.Version),
		`muster_cluster_condition{cluster="shop",condition="Ready",reason="Ready",status="True",tenant="default"} 1`, `muster_tenant_limit{resource="objects",tenant="bank"} 2000`)
	rules, err := os.ReadFile("../../deploy/prometheus/alerts.yaml")
	s.Must(err)
	for _, name := range regexp.MustCompile(`muster_\w+`).FindAllString(string(rules), -1) {
		s.says(metrics, "# TYPE "+name+" ")
	}
	for _, args := range []string{"check metrics", "check rules ../../deploy/prometheus/alerts.yaml", "test rules testdata/alerts_test.yaml"} {
		cmd := exec.CommandContext(t.Context(), promtool, strings.Fields(args)...)
		cmd.Stdin = strings.NewReader(metrics)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}
