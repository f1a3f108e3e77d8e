package manager_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
)

func (m team) wish(name, spec string) *api.Cluster {
	cluster := &api.Cluster{}
	m.Must(yaml.Unmarshal(manifestOf("Cluster", name, spec), cluster))
	cluster.Namespace = m.namespace
	return cluster
}

func TestPlanSaysWhatAClaimWould(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	addRacks(s, "1112")
	shop := team{s, "shop"}
	shop.limit("maxHosts: 3, hostSelector: {matchLabels: {rack: r1}}")
	addPool(s, "pods", api.UsePods, "10.128.0.0/16")

	for word, spec := range map[string]string{
		"may hold 3":               nodes(4),
		"outside the Tenant's":     "controlPlane: {count: 1, selector: {matchLabels: {rack: r2}}}",
		"cannot get its addresses": "controlPlane: {count: 1}, network: {serviceCIDRs: [10.9.0.0/16]}",
		"a Release v1.36.9":        "controlPlane: {count: 1}, version: v1.36.9",
	} {
		plans, err := s.Plan(t.Context(), shop.wish("web", spec))
		s.Must(err)
		if plans[0].Feasible {
			t.Fatalf("plan says that %s fits", spec)
		}
		shop.apply("web", spec)
		shop.awaitRefusal("web", word, plans[0].Message)
		shop.remove("web")
	}

	t.Log("no Release is advised that could not be added")
	plans, err := s.Plan(t.Context(), shop.wish("web", "controlPlane: {count: 1}, version: v1.99.0"))
	s.Must(err)
	wantWords(t, plans[0].Message, "has settings for Kubernetes")

	t.Log("each cluster is planned on what the earlier ones leave, and nothing is claimed")
	plans, err = s.Plan(t.Context(), shop.wish("web", nodes(2)), shop.wish("db", nodes(1)))
	s.Must(err)
	wantWords(t, fmt.Sprintf("%+v", plans[0]), "Feasible:true", "control-plane Active:[h1]", "general Active:[h2]", "Host:h4")
	wantWords(t, plans[1].Message, `free in Pool "pods"`)
	s.CheckStore(0)
	shop.apply("web", nodes(2))
	shop.awaitHosts("web", "h1", "h2")

	t.Log("a tenant gets the verdict, for its own namespace, and no account of other hosts")
	ask := func(code int, cluster *api.Cluster) string {
		body, err := json.Marshal(api.PlanRequest{Clusters: []*api.Cluster{cluster}})
		s.Must(err)
		return visitAsTenant(s, "shop").expect(code, http.MethodPost, api.ActionPrefix+"/plan", string(body))
	}
	wantWords(t, ask(http.StatusOK, shop.wish("web", nodes(3))), `"feasible":true`, `"active":["h2","h3"]`, `"rejected":[]`)
	wantWords(t, ask(http.StatusOK, shop.wish("web", nodes(1))), `"released":["h2"]`)
	ask(http.StatusForbidden, team{s, "bank"}.wish("ledger", nodes(1)))
	ask(http.StatusBadRequest, shop.wish("web", "controlPlane: {count: 2}"))
}
