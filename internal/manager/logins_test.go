package manager_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/backup/saved"
	"github.com/muster/muster/internal/manager/logins"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// loginSite has a mirror and a proxy, each with a login. Each of its namespaces has a cluster named c.
type loginSite struct {
	*managertest.Site
	mu sync.Mutex
	// options are all that the hosts of each cluster have been given, in order.
	options map[string][]string
}

func countLogins(text string) int {
	mirror, proxy := strings.Contains(text, base64.StdEncoding.EncodeToString([]byte("site:hunter2"))), strings.Contains(text, "hunter2")
	return map[bool]int{true: 1}[mirror] + map[bool]int{true: 1}[proxy]
}

func newLoginSite(t *testing.T, format int, tenants ...string) *loginSite {
	t.Parallel()
	s := &loginSite{Site: managertest.NewSiteAtFormat(t, format), options: map[string][]string{}}
	for _, machine := range s.AddHosts(4) {
		machine.OnPlan(func(node *protocol.Node) string {
			s.mu.Lock()
			defer s.mu.Unlock()
			encoded, _ := json.Marshal(node.Options)
			s.options[node.Cluster] = append(s.options[node.Cluster], string(encoded))
			return ""
		})
	}
	_, err := s.Secrets("site").Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "login"}, StringData: map[string]string{"username": "site", "password": "hunter2"},
	}, metav1.CreateOptions{})
	s.Must(err)
	login := &api.SecretRef{Namespace: "site", Name: "login"}
	_, err = s.SiteConfigs().Create(t.Context(), &api.SiteConfig{ObjectMeta: metav1.ObjectMeta{Name: api.SiteConfigName}, Spec: api.SiteConfigSpec{
		Registries: map[string]api.Registry{"docker.io": {Mirrors: []string{"https://mirror.example"}, AuthRef: login, Tenants: tenants}},
		Proxy:      &api.Proxy{HTTPS: "http://proxy.example", AuthRef: login, Tenants: tenants},
	}}, metav1.CreateOptions{})
	s.Must(err)
	return s
}

func (s *loginSite) addTenant(name string) error {
	_, err := s.Tenants().Create(s.T.Context(), &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	return err
}

func (s *loginSite) addCluster(namespace, spec string) error {
	cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "c"}, Spec: api.ClusterSpec{ControlPlane: api.HostGroup{Count: 1}}}
	s.Must(yaml.UnmarshalStrict([]byte(spec), &cluster.Spec))
	_, err := s.Clusters(namespace).Create(s.T.Context(), cluster, metav1.CreateOptions{})
	return err
}

// await returns the options that a cluster has had, once the last have so many logins and its status agrees.
func (s *loginSite) await(namespace string, count int) (history []string) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("the cluster of %s has %d logins", namespace, count), func() error {
		cluster, err := s.Clusters(namespace).Get(s.T.Context(), "c", metav1.GetOptions{})
		s.mu.Lock()
		defer s.mu.Unlock()
		if history = s.options[namespace+"/c"]; err != nil || len(history) == 0 {
			return errors.Join(err, errors.New("it has no plan"))
		}
		last, told := history[len(history)-1], meta.IsStatusConditionFalse(cluster.Status.Conditions, api.ClusterHasSiteLogins)
		if countLogins(last) != count || told != (count < 2) || !meta.IsStatusConditionTrue(cluster.Status.Conditions, api.ClusterRolledOut) {
			return fmt.Errorf("its options are %s, and its conditions %+v", last, cluster.Status.Conditions)
		}
		return nil
	})
	return history
}

func (s *loginSite) patchSite(spec string) error {
	_, err := s.SiteConfigs().Patch(s.T.Context(), api.SiteConfigName, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	return err
}

func TestTheSitesLoginsReachOnlyTheTenantsThatTheyName(t *testing.T) {
	s := newLoginSite(t, 2, "named")
	for _, name := range []string{"named", "other", "crafty"} {
		s.Must(s.addTenant(name))
	}
	for spec, words := range map[string]string{
		`{proxy: {https: "http://mine.example", authRef: {namespace: site, name: login}}}`: "its own namespace",
		`{registries: {docker.io: {authRef: {name: login}, tenants: [crafty]}}}`:           "leave it out",
		`{proxy: {noProxy: [a.example]}}`:                                                  "takes nothing from the site's",
	} {
		failsSaying(t, s.addCluster("crafty", spec), words)
	}
	for spec, words := range map[string]string{
		`{"proxy": {"https": "http://site:hunter2@proxy.example"}}`:                        "no user or password",
		`{"registries": {"a.example": {"mirrors": ["https://a.example/?token=hunter2"]}}}`: "no query",
		`{"proxy": {"tenants": ["*", "named"]}}`:                                           "every tenant",
		`{"proxy": {"tenants": ["team-*"]}}`:                                               "whole name",
		`{"registries": {"a.example": {"tenants": ["named"]}}}`:                            "means nothing without one",
		`{"proxy": {"authRef": {"namespace": "other", "name": "login"}}}`:                  `Tenant "other" can read`,
	} {
		err := s.patchSite(spec)
		if failsSaying(t, err, words); countLogins(fmt.Sprint(err)) > 0 {
			t.Errorf("the refusal repeats the password: %v", err)
		}
	}
	failsSaying(t, s.addTenant("site"), `it could read Secret "login"`)
	for namespace, spec := range map[string]string{
		"named": `{}`, "other": `{}`, "ops": `{}`,
		"crafty": `{registries: {docker.io: {mirrors: ["https://mine.example"]}, quay.io: {mirrors: ["https://mirror.example"]}}}`,
	} {
		s.Must(s.addCluster(namespace, spec))
	}
	s.await("named", 2)
	s.await("ops", 2)
	s.await("crafty", 0)
	if history := s.await("other", 0); !strings.Contains(history[0], "mirror.example") || !strings.Contains(history[0], "proxy.example") {
		t.Errorf("a tenant that is not named should get the addresses: %s", history[0])
	}

	t.Log("deleting a Tenant does not make its cluster the administrators' own")
	s.Must(s.Tenants().Delete(t.Context(), "other", metav1.DeleteOptions{}))
	s.Must(s.patchSite(`{"proxy": {"https": "http://second.example"}}`))
	s.Eventually("the change has reached it", func() error {
		if history := s.await("other", 0); !strings.Contains(history[len(history)-1], "second.example") {
			return fmt.Errorf("its options are %s", history)
		}
		return nil
	})
	view := s.Records()
	for _, namespace := range []string{"other", "crafty"} {
		cluster := record.Clusters.Get(view, namespace+"/c")
		events, err := s.Events(namespace).List(t.Context(), metav1.ListOptions{})
		s.Must(err)
		all, _ := json.Marshal(struct {
			Plans   []string
			Seal    *escrow.Records
			Head    *saved.Cluster
			Cluster *api.Cluster
			Events  *corev1.EventList
		}{s.await(namespace, 0), escrow.Gather(view, record.AllocationFor(view, cluster)), saved.Gather(view, cluster), cluster, events})
		if countLogins(string(all)) > 0 || strings.Contains(string(all), base64.StdEncoding.EncodeToString([]byte("hunter2"))) {
			t.Errorf("a login has reached %s: %s", namespace, all)
		}
	}

	t.Log("a login leaves a tenant that is no longer named, and a namespace that gets a Tenant")
	s.Must(s.patchSite(`{"proxy": {"tenants": null}}`))
	s.await("named", 1)
	s.Must(s.addTenant("ops"))
	s.await("ops", 0)
	s.Must(s.patchSite(`{"proxy": {"tenants": ["*"]}}`))
	s.await("ops", 1)
}

func TestAnUpgradeLeavesTheLoginsWithThoseWhoHadThem(t *testing.T) {
	s := newLoginSite(t, 1)
	s.Must(s.addTenant("old"))
	s.Must(s.addCluster("old", `{}`))
	first := s.await("old", 2)[0]
	failsSaying(t, s.patchSite(`{"registries": {"docker.io": {"tenants": ["old"]}}}`), "format 2")
	s.RaiseFormat()
	s.Eventually("the logins are limited", func() error {
		if !logins.AreLimited(s.Records()) {
			return fmt.Errorf("the store has format %d", s.Records().Format())
		}
		return nil
	})
	s.Must(s.addTenant("young"))
	s.Must(s.addCluster("young", `{}`))
	s.await("young", 0)
	for _, options := range s.await("old", 2) {
		if options != first {
			t.Errorf("the upgrade changed the options from %s to %s", first, options)
		}
	}
	if spec := record.SiteConfigs.Get(s.Records(), api.SiteConfigName).Spec; fmt.Sprint(spec.Proxy.Tenants, spec.Registries["docker.io"].Tenants) != "[old] [old]" {
		t.Errorf("the SiteConfig is %+v", spec)
	}
}
