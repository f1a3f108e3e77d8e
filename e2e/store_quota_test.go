package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func randomSecret(name string, bytes int) *corev1.Secret {
	value := make([]byte, bytes)
	_, _ = rand.Read(value)
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"k": value}}
}

// newTenant makes a Tenant and a token, and returns how to call as that.
func newTenant(t testing.TB, kubeconfig string, tenant *api.Tenant) (*rest.Config, api.Token) {
	admin := must(client.FromKubeconfig(kubeconfig))
	must(admin.Tenants().Create(t.Context(), tenant, metav1.CreateOptions{}))
	token := must(admin.CreateToken(t.Context(), api.TokenRequest{Role: api.RoleTenant, Namespace: tenant.Name}))
	config := rest.AnonymousClientConfig(must(clientcmd.BuildConfigFromFlags("", kubeconfig)))
	config.BearerToken, config.QPS = token.Token, -1
	return config, token
}

func TestAStoreNearItsQuotaRefusesGrowthAndStillDeletesRevokesAndStarts(whole *testing.T) {
	t := newStory(whole)
	m := startBareManager(t)
	restart := func(quota string) {
		m.kill()
		m.shell = m.with("MUSTER_STORE_QUOTA=" + quota)
		m.start()
	}
	restart("32Mi")
	config, token := newTenant(t, m.kubeconfig(), &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: api.TenantSpec{MaxBytes: new(resource.MustParse("32Mi"))}})
	secrets := must(client.New(config)).Secrets("shop")
	store := func() (stored int) {
		for i := range 24 {
			_, err := secrets.Create(t.Context(), randomSecret(fmt.Sprint("s", i), 600_000), metav1.CreateOptions{})
			switch {
			case err == nil, apierrors.IsAlreadyExists(err):
				stored++
			case !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "close to its quota of 32Mi"):
				t.Fatal(err)
			}
		}
		return stored
	}

	t.step("near its quota the store refuses growth, says so, and starts", func() {
		if stored := store(); stored < 12 || stored == 24 {
			t.Fatalf("%d Secrets were stored", stored)
		}
		m.says(m.kubectl("get", "--raw", "/readyz"), "degraded")
		m.says(m.kubectl("get", "--raw", "/metrics"), "muster_store_full 1")
		restart("32Mi")
	})

	t.step("past its quota it starts too", func() {
		// A store that is past its quota already, as one of an earlier Muster may be.
		restart("1Gi")
		if stored := store(); stored != 24 {
			t.Fatalf("with a larger quota %d Secrets are stored", stored)
		}
		for i := range 20 {
			must(must(client.FromKubeconfig(m.kubeconfig())).Secrets("default").Create(t.Context(), randomSecret(fmt.Sprint("s", i), 600_000), metav1.CreateOptions{}))
		}
		says(t, "24/2000", func() result { return m.tryMuster("get", "tenants") })
		restart("32Mi")
		m.says(m.muster("get", "tenants"), "24/2000", "/32Mi")
	})

	t.step("deleting and revoking work, and make room", func() {
		must(0, secrets.Delete(t.Context(), "s0", metav1.DeleteOptions{}))
		m.muster("token", "revoke", token.ID)
		m.kubectl("delete", "secrets", "--all", "-n", "shop")
		m.kubectl("delete", "secrets", "--all", "-n", "default")
		eventually(t, "the store has room again", func() error {
			return same(strings.TrimSpace(m.tryKubectl("get", "--raw", "/readyz").stdout), "ok")
		})
		m.kubectl("create", "secret", "generic", "again", "--from-literal", "k=v")
	})
}
