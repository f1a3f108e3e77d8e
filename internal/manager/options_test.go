package manager_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
)

func TestTheSitesDefaultsAndTheirSecretsReachRunningClusters(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(2)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	awaitPlans := func(text string, present bool) {
		t.Helper()
		for name, machine := range machines {
			s.Eventually(fmt.Sprintf("the plan of %s has %s: %t", name, text, present), func() error {
				saved, err := os.ReadFile(filepath.Join(machine.Config.DataDir, "state.json"))
				if err == nil && strings.Contains(string(saved), text) != present {
					err = fmt.Errorf("it is %s", saved)
				}
				return err
			})
		}
	}

	_, err := s.SiteConfigs().Create(t.Context(), &api.SiteConfig{
		ObjectMeta: metav1.ObjectMeta{Name: api.SiteConfigName},
		Spec:       api.SiteConfigSpec{Proxy: &api.Proxy{HTTPS: "http://proxy.example", AuthRef: &api.SecretRef{Namespace: "site", Name: "proxy"}}},
	}, metav1.CreateOptions{})
	s.Must(err)
	s.Eventually("the missing Secret is the blocker", func() error {
		cluster, err := s.Clusters("default").Get(t.Context(), "shop", metav1.GetOptions{})
		if err == nil && !strings.Contains(cluster.Blocker().Message, `the SiteConfig's spec.proxy.authRef names Secret "proxy"`) {
			err = fmt.Errorf("it is %+v", cluster.Blocker())
		}
		return err
	})

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "proxy"}, StringData: map[string]string{"username": "site", "password": "first"}}
	_, err = s.Secrets("site").Create(t.Context(), secret, metav1.CreateOptions{})
	s.Must(err)
	awaitPlans("site:first@proxy.example", true)
	secret.StringData["password"] = "second"
	_, err = s.Secrets("site").Update(t.Context(), secret, metav1.UpdateOptions{})
	s.Must(err)
	awaitPlans("site:second@proxy.example", true)
	s.Must(s.SiteConfigs().Delete(t.Context(), api.SiteConfigName, metav1.DeleteOptions{}))
	awaitPlans("proxy.example", false)
	s.AwaitReason("shop", api.ReasonReady)
}
