package manager_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
)

// team is an administrator at work in one namespace.
type team struct {
	*managertest.Site
	namespace string
}

var asTest = metav1.PatchOptions{FieldManager: "test", Force: new(true)}

func manifestOf(kind, name, spec string) []byte {
	return fmt.Appendf(nil, "{apiVersion: muster.dev/v1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
}

func (m team) limit(spec string) {
	m.T.Helper()
	_, err := m.Tenants().Patch(m.T.Context(), m.namespace, types.ApplyPatchType, manifestOf("Tenant", m.namespace, spec), asTest)
	m.Must(err)
}

func (m team) apply(name, spec string) {
	m.T.Helper()
	_, err := m.Clusters(m.namespace).Patch(m.T.Context(), name, types.ApplyPatchType, manifestOf("Cluster", name, "backup: {skipLast: true}, "+spec), asTest)
	m.Must(err)
}

func nodes(n int) string {
	return fmt.Sprintf("controlPlane: {count: 1}, workers: [{name: general, count: %d}]", n-1)
}

// awaitRefusal waits for a refusal of the present spec that has these words.
func (m team) awaitRefusal(name string, words ...string) {
	m.T.Helper()
	m.await(name, fmt.Sprint("is refused with ", words), func(c *api.Cluster) bool {
		refusal := record.Refusals.Get(m.Records(), string(c.UID))
		return refusal != nil && refusal.SpecGeneration == c.Generation && hasWords(refusal.Message, words)
	})
}

func (m team) await(name, what string, met func(*api.Cluster) bool) {
	m.T.Helper()
	m.Eventually(name+" "+what, func() error {
		cluster, err := m.Clusters(m.namespace).Get(m.T.Context(), name, metav1.GetOptions{})
		if err == nil && !met(cluster) {
			err = fmt.Errorf("it says %+v", cluster.Status.Conditions)
		}
		return err
	})
}

// awaitHosts waits until a cluster is rolled out, and expects it to hold just these hosts.
func (m team) awaitHosts(name string, want ...string) {
	m.T.Helper()
	m.await(name, fmt.Sprint("is ready on ", want), func(c *api.Cluster) bool {
		return c.Blocker().Reason == api.ReasonReady && c.Blocker().ObservedGeneration == c.Generation && slices.Equal(m.HostsOf(name), want)
	})
}

func (m team) remove(name string) {
	m.T.Helper()
	m.Must(m.Clusters(m.namespace).Delete(m.T.Context(), name, metav1.DeleteOptions{}))
	m.Eventually(name+" is gone", func() error {
		if _, err := m.Clusters(m.namespace).Get(m.T.Context(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is not (%w)", err)
		}
		return nil
	})
}

func patchHost(s *managertest.Site, name, spec string) {
	s.T.Helper()
	_, err := s.Hosts().Patch(s.T.Context(), name, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	s.Must(err)
}

func configureSite(s *managertest.Site, spec string) error {
	_, err := s.SiteConfigs().Patch(s.T.Context(), api.SiteConfigName, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	return err
}

func TestAHostGoesToAnotherTenantOnlyOnAnAdministratorsWord(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(3)
	shop, bank := team{s, "shop"}, team{s, "bank"}
	shop.limit("")
	shop.apply("web", "controlPlane: {count: 1, standby: 1}, workers: [{name: general, count: 1}]")
	shop.awaitHosts("web", "h1", "h2", "h3")
	if err := s.ClearHost(t.Context(), "h1"); !apierrors.IsConflict(err) {
		t.Errorf("clearing a host that is in a cluster gave %v", err)
	}
	bank.apply("ledger", nodes(2))
	bank.awaitRefusal("ledger", "3 claimed")

	t.Log("only the standby, which ran nothing, is free for another")
	shop.remove("web")
	bank.awaitRefusal("ledger", "2 not cleared of another tenant: h1 h3", "`muster host clear h1`")
	s.CheckStore(0)
	s.Must(s.ClearHost(t.Context(), "h1"))
	bank.awaitHosts("ledger", "h1", "h2")

	t.Log("a Tenant of the same name is another tenant")
	s.Must(s.Tenants().Delete(t.Context(), "shop", metav1.DeleteOptions{}))
	shop.limit("maxHosts: 1")
	shop.apply("web", nodes(1))
	shop.awaitRefusal("web", "`muster host clear h3`")

	t.Log("a site may trust its wipes")
	if err := configureSite(s, `{"hostReuse": "always"}`); !apierrors.IsInvalid(err) {
		t.Errorf("a hostReuse that does not exist gave %v", err)
	}
	s.Must(configureSite(s, `{"hostReuse": "trust"}`))
	shop.awaitHosts("web", "h3")
}

func TestDeletingOrRenamingAHostDoesNotClearIt(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machine := s.AddHosts(1)["h1"]
	shop, bank := team{s, "shop"}, team{s, "bank"}
	shop.apply("web", nodes(1))
	shop.awaitHosts("web", "h1")
	shop.remove("web")
	for _, step := range []struct{ from, to string }{{"h1", "h1"}, {"h1", "other"}} {
		machine.StopAgent()
		s.Must(s.Hosts().Delete(t.Context(), step.from, metav1.DeleteOptions{}))
		// An inventory that is applied again brings the old name back.
		_, err := s.Hosts().Create(t.Context(), &api.Host{ObjectMeta: metav1.ObjectMeta{Name: step.from}}, metav1.CreateOptions{})
		s.Must(err)
		token, err := s.CreateToken(t.Context(), api.TokenRequest{Host: step.to})
		s.Must(err)
		machine.Config.Name, machine.Config.Token, machine.Config.DataDir = step.to, token.Token, t.TempDir()
		machine.Start()
		s.AwaitPhase(step.to, api.HostAvailable)
		bank.apply("ledger", nodes(1))
		bank.awaitRefusal("ledger", "`muster host clear "+step.to+"`")
		bank.remove("ledger")
	}
}

func TestATenantsUsedHostsCountAndAreTakenFirst(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	addRacks(s, "23111")
	shop := team{s, "shop"}
	shop.limit("maxHosts: 3")
	rack := func(name string) string {
		return "controlPlane: {count: 1, selector: {matchLabels: {rack: " + name + "}}}"
	}
	shop.apply("web", "controlPlane: {count: 3, selector: {matchLabels: {rack: r1}}}")
	shop.awaitHosts("web", "h3", "h4", "h5")
	shop.remove("web")

	shop.apply("web", rack("r2"))
	shop.awaitRefusal("web", "holds 3 and may hold 3", "`muster host clear h3 h4 h5`")
	shop.remove("web")
	t.Log("at its limit the tenant gets its own hosts, though others would be better spread")
	shop.apply("web", "controlPlane: {count: 3}")
	shop.awaitHosts("web", "h3", "h4", "h5")
	shop.remove("web")

	t.Log("a lower limit holds for its own hosts too")
	shop.limit("maxHosts: 2")
	shop.apply("web", "controlPlane: {count: 3}")
	shop.awaitRefusal("web", "may hold 2")
	shop.remove("web")

	s.Must(s.ClearHost(t.Context(), "h3"))
	s.Must(s.ClearHost(t.Context(), "h4"))
	shop.apply("web", nodes(1))
	shop.awaitHosts("web", "h5")
	shop.apply("db", rack("r2"))
	shop.awaitHosts("db", "h1")
}

func TestAReservedHostServesOnlyItsTenant(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(3)
	shop, bank := team{s, "shop"}, team{s, "bank"}
	patchHost(s, "h3", `{"tenant": "bank"}`)
	shop.limit("")
	shop.apply("web", nodes(3))
	shop.awaitRefusal("web", "1 reserved for another tenant", "Have an administrator add a host")
	bank.apply("ledger", nodes(1))
	bank.awaitHosts("ledger", "h3")
}

func TestHostsThatAreIdleAtTheMigrationAreClear(t *testing.T) {
	t.Parallel()
	s := managertest.NewSiteAtFormat(t, 1)
	s.AddHosts(2)
	shop, bank := team{s, "shop"}, team{s, "bank"}
	shop.limit("")
	_, err := s.Clusters("shop").Create(t.Context(), &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: api.ClusterSpec{ControlPlane: api.HostGroup{Count: 1}}}, metav1.CreateOptions{})
	s.Must(err)
	shop.awaitHosts("web", "h1")
	s.RaiseFormat()
	bank.apply("ledger", nodes(1))
	bank.awaitHosts("ledger", "h2")
	shop.apply("web", nodes(1))
	shop.remove("web")
	if served := s.AwaitPhase("h1", api.HostAvailable).Status.LastServed; served == nil || served.Namespace != "shop" || served.TenantUID == "" {
		t.Errorf("a host that worked through the migration last served %+v", served)
	}
}

func TestATenantsLeastWipeHoldsWhateverItsClusterSaysAndOutlivesIt(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(2)
	shop := team{s, "shop"}
	shop.apply("web", nodes(2)+", wipe: {policy: reset, paths: [/var/lib/own]}")
	shop.awaitHosts("web", "h1", "h2")
	shop.limit("wipe: {policy: quarantine, paths: [/var/lib/rook]}")
	machines["h2"].Kill()
	shop.remove("web")
	s.Must(s.Tenants().Delete(t.Context(), "shop", metav1.DeleteOptions{}))
	view := s.Records()
	allocation, claim := record.HolderOf(view, "h2")
	if paths := record.WipeOf(view, allocation, *claim).Paths; !slices.Equal(paths, []string{"/var/lib/own", "/var/lib/rook"}) {
		t.Errorf("the wipe erases %v", paths)
	}
	machines["h2"].Start()
	for name := range machines {
		if host := s.AwaitHost(name, "is wiped", func(h *api.Host) bool { return h.Status.Claim == nil }); host.Status.Phase != api.HostQuarantined {
			t.Errorf("%s is %s", name, host.Status.Phase)
		}
	}
}

func TestATenantAtMaxHostsIsRepairedButCannotCollectHosts(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(9)
	shop := team{s, "shop"}
	shop.limit("maxHosts: 3")
	shop.apply("web", "controlPlane: {count: 3, repair: {mode: replace, after: 1s}}")
	held := []string{"h1", "h2", "h3"}
	shop.awaitHosts("web", held...)
	for _, dead := range []string{"h3", "h4", "h5"} {
		machines[dead].Kill()
		held = append(held, fmt.Sprint("h", len(held)+1))
		s.AwaitPhase(dead, api.HostQuarantined)
		shop.awaitHosts("web", held...)
	}
	shop.apply("db", nodes(1))
	shop.awaitRefusal("db", "holds 6 and may hold 3")
	// So many repairs have used up the hour's, and the rest is by hand.
	machines["h6"].Kill()
	s.Must(s.ReplaceHost(t.Context(), "h6"))
	shop.awaitRefusal("web", "take the place of h6", "more than 6")
	s.Must(s.ForgetHost(t.Context(), "h3"))
	s.AwaitPhase("h7", api.HostClaimed)
}

func TestDeletingATenantDoesNotUnleashItsWaitingClusters(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(3)
	shop := team{s, "shop"}
	shop.limit("maxHosts: 1")
	visitAsTenant(s, "shop").expect(http.StatusCreated, http.MethodPatch, "/apis/muster.dev/v1/namespaces/shop/clusters/web?fieldManager=shop", string(manifestOf("Cluster", "web", nodes(3))))
	shop.apply("db", nodes(3))
	shop.awaitRefusal("web", "may hold 1")
	shop.awaitRefusal("db", "may hold 1")
	s.Must(s.Tenants().Delete(t.Context(), "shop", metav1.DeleteOptions{}))
	shop.awaitRefusal("web", `Tenant "shop" is gone`)
	shop.awaitRefusal("db", `Tenant "shop" is gone`)
	s.CheckStore(0)
	shop.apply("web", nodes(2))
	shop.awaitHosts("web", "h1", "h2")
}

func hasWords(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

func TestAnIdleHostThatIsOfNoUseCostsNoRepair(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(4)
	shop := team{s, "shop"}
	shop.limit("maxHosts: 2")
	shop.apply("web", nodes(2))
	shop.awaitHosts("web", "h1", "h2")
	for _, step := range [][2]string{{"h2", "h3"}, {"h3", "h4"}} {
		patchHost(s, step[0], `{"unschedulable": true}`)
		s.Must(s.ReplaceHost(t.Context(), step[0]))
		shop.awaitHosts("web", "h1", step[1])
	}
}
