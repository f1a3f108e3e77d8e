package apiserver_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const shop = `{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {controlPlane: {count: 1}}}`

func TestStrangersAreRefused(t *testing.T) {
	s := newSite(t)
	for _, path := range []string{hostsPath, "/api/v1/secrets", "/apis", "/openapi/v3", "/version"} {
		response := httptest.NewRecorder()
		s.handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		if response.Code != http.StatusUnauthorized {
			t.Errorf("%s: got %d", path, response.Code)
		}
	}
}

func TestOpenAPIHasCommentsAndListKeys(t *testing.T) {
	s := newSite(t)
	for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/muster.dev/v1"} {
		s.expect("GET", path, "", 200, "Count is the number of active hosts.", `"x-kubernetes-patch-merge-key":"name"`, `"kind":"Cluster"`)
	}
	s.expect("GET", "/openapi/v3/api/v1", "", 200, "stringData allows")
	s.expect("GET", "/version", "", 200, ".0+muster")
}

func TestEveryFaultIsReportedAtOnce(t *testing.T) {
	s := newSite(t)
	bad := `{metadata: {name: Shop}, spec: {controlPlane: {count: 2}, wrkers: [], network: {podCIDRs: [10.0.0.0/33]}}}`
	s.expect("POST", clustersPath, bad, 422, "metadata.name", "spec.controlPlane.count", "spec.wrkers", "spec.network.podCIDRs[0]")

	s.expect("POST", hostsPath+"?fieldValidation=Warn", `{metadata: {name: h1}, spec: {adress: x}}`, 201)
	s.expect("PATCH", hostsPath+"/h1", `{"spec": {"adress": "x"}}`, 422, "spec.adress")
	s.expect("PUT", hostsPath+"/h1", `{metadata: {name: h1}, spec: {adress: x}}`, 422, "spec.adress")
	s.expect("POST", hostsPath, "metadata: {name: h2}\nspec: {}\nspec: {}", 422, "already set")
}

func TestStatusIsReadOnlyAndGenerationFollowsSpec(t *testing.T) {
	s := newSite(t)
	s.expect("POST", hostsPath, `{metadata: {name: h1}, status: {phase: Available}}`, 201, `"phase":"Pending"`, `"generation":1`)
	s.expect("PATCH", hostsPath+"/h1", `{"metadata": {"labels": {"a": "b"}}, "status": {"phase": "Claimed"}}`, 200, `"phase":"Pending"`, `"generation":1`)
	s.expect("PATCH", hostsPath+"/h1", `{"spec": {"unschedulable": true}}`, 200, `"generation":2`)
}

func TestStaleWriteConflictsAndIdleWriteChangesNothing(t *testing.T) {
	s := newSite(t)
	host := must(s.Hosts().Create(t.Context(), &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "h1"}}, metav1.CreateOptions{}))
	if same := must(s.Hosts().Update(t.Context(), host, metav1.UpdateOptions{})); same.ResourceVersion != host.ResourceVersion {
		t.Errorf("an update that changed nothing made revision %s", same.ResourceVersion)
	}
	s.expect("PATCH", hostsPath+"/h1", `{"spec": {"unschedulable": true}}`, 200)
	if _, err := s.Hosts().Update(t.Context(), host, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("got %v, want a conflict", err)
	}
}

func TestUsersCannotRemoveTheWipeFinalizer(t *testing.T) {
	s := newSite(t)
	s.expect("PATCH", clustersPath+"/shop?fieldManager=me", shop, 201, api.FinalizerWipe)
	s.expect("DELETE", clustersPath+"/shop?gracePeriodSeconds=0", "", 200, "deletionTimestamp")
	s.expect("PATCH", clustersPath+"/shop", `{"metadata": {"finalizers": null}}`, 200)
	s.expect("GET", clustersPath+"/shop", "", 200, api.FinalizerWipe)
}

func TestServerSideApplyMergesWorkerGroupsByName(t *testing.T) {
	s := newSite(t)
	workers := `{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {workers: [{name: %s, count: %d, minimum: {cpu: 2}}]}}`
	s.expect("PATCH", clustersPath+"/shop?fieldManager=base", shop, 201)
	s.expect("PATCH", clustersPath+"/shop?fieldManager=ann", fmt.Sprintf(workers, "a", 1), 200)
	s.expect("PATCH", clustersPath+"/shop?fieldManager=bob", fmt.Sprintf(workers, "b", 1), 200, `"name":"a"`, `"name":"b"`)
	s.expect("PATCH", clustersPath+"/shop?fieldManager=bob", fmt.Sprintf(workers, "a", 2), 409, "ann")
}

func TestApplyAndStatusWritesLoseNothingOfEachOther(t *testing.T) {
	s := newSite(t)
	s.expect("POST", clustersPath, shop, 201)
	const writes = 50
	var controller sync.WaitGroup
	for i := range writes {
		controller.Go(func() {
			s.control(func(tx *store.Tx) error {
				cluster := record.Clusters.Get(tx, "default/shop").DeepCopy()
				cluster.Status.APIServers = append(cluster.Status.APIServers, "x")
				return record.Clusters.Put(tx, cluster)
			})
		})
		s.expect("PATCH", clustersPath+"/shop", fmt.Sprintf(`{"metadata": {"labels": {"l%d": ""}}}`, i), 200)
	}
	controller.Wait()
	cluster := must(s.Clusters("default").Get(t.Context(), "shop", metav1.GetOptions{}))
	if len(cluster.Labels) != writes || len(cluster.Status.APIServers) != writes {
		t.Errorf("%d labels and %d status writes are left of %d each", len(cluster.Labels), len(cluster.Status.APIServers), writes)
	}
}

func TestSecrets(t *testing.T) {
	s := newSite(t)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "bmc"}, StringData: map[string]string{"password": "p"}}
	stored := must(s.Secrets("lab").Create(t.Context(), secret, metav1.CreateOptions{}))
	if string(stored.Data["password"]) != "p" || stored.StringData != nil || stored.Type != corev1.SecretTypeOpaque {
		t.Errorf("stored %+v", stored)
	}
	noise := make([]byte, corev1.MaxSecretSize)
	_, _ = rand.Read(noise)
	stored.Data = map[string][]byte{"noise": noise}
	if _, err := s.Secrets("lab").Update(t.Context(), stored, metav1.UpdateOptions{}); !apierrors.IsRequestEntityTooLargeError(err) {
		t.Errorf("got %v, want 413", err)
	}
}

func TestNamespacesNeedNoCreating(t *testing.T) {
	s := newSite(t)
	const path = "/api/v1/namespaces"
	s.expect("GET", path+"/team", "", 404)
	s.expect("POST", path+"/team/secrets", `{metadata: {name: key}}`, 201)
	s.expect("POST", path, `{metadata: {name: empty}}`, 201)
	s.expect("GET", path, "", 200, `"name":"default"`, `"name":"empty"`, `"name":"team"`)
	s.expect("DELETE", path+"/team", "", 403, "secrets/key")
	s.expect("DELETE", path+"/default", "", 403)
	s.expect("PATCH", path+"/team", `{"metadata": {"labels": {"owner": "ann"}}}`, 200)
	s.expect("DELETE", path+"/team/secrets/key", "", 200)
	s.expect("GET", path+"/team", "", 200, "ann")
	s.expect("DELETE", path+"/team", "", 200)
	if left := s.expect("GET", path, "", 200); strings.Contains(left, "team") {
		t.Errorf("left %s", left)
	}
}

func TestNoAnswerFromTheStoreSaysSo(t *testing.T) {
	s := newSite(t)
	s.store.Close()
	s.expect("GET", hostsPath, "", 503, "no answer from its store")
	s.expect("POST", clustersPath, shop, 503, "no answer from its store")
}
