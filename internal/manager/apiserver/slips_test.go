package apiserver_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func shopWith(spec string) string {
	return "{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {" + spec + "}}"
}

func shopWithWorkers(workers string) string {
	return shopWith("controlPlane: {count: 1}, workers: [" + workers + "]")
}

// patchShop checks that a patch is refused as invalid in these words or, without any, accepted.
func (s *site) patchShop(patchType types.PatchType, patch, words string) {
	s.t.Helper()
	_, err := s.Clusters("default").Patch(s.t.Context(), "shop", patchType, []byte(patch), metav1.PatchOptions{})
	if words == "" && err != nil || words != "" && (!apierrors.IsInvalid(err) || !strings.Contains(err.Error(), words)) {
		s.t.Errorf("%s: got %v, want %q", patch, err, words)
	}
}

func TestAnOmittedCountIsNoOrderToShrink(t *testing.T) {
	s := newSite(t)
	const path, required = clustersPath + "/shop", "count: Required value"
	for _, group := range []string{"{name: general}", "{name: general, count: null}"} {
		s.expect("POST", clustersPath, shopWithWorkers(group), 422, required)
		s.expect("POST", clustersPath+"?dryRun=All&fieldValidation=Ignore", shopWithWorkers(group), 422, required)
		s.expect("PATCH", path+"?fieldManager=ann", shopWithWorkers(group), 422, required)
	}
	s.expect("PATCH", path+"?fieldManager=ann", shopWithWorkers("{name: general, count: 2}"), 201)
	s.expect("PUT", path, shopWithWorkers("{name: general}"), 422, required)
	s.expect("PUT", path+"?dryRun=All", shopWithWorkers("{name: general}"), 422, required)
	s.expect("PATCH", path+"?fieldManager=ann", shopWithWorkers("{name: general}"), 422, required)
	s.patchShop(types.MergePatchType, `{"spec": {"workers": [{"name": "general"}]}}`, required)
	s.patchShop(types.JSONPatchType, `[{"op": "remove", "path": "/spec/workers/0/count"}]`, required)
	s.patchShop(types.JSONPatchType, `[{"op": "replace", "path": "/spec/workers/0/count", "value": null}]`, required)
	s.patchShop(types.JSONPatchType, `[{"op": "move", "from": "/spec/workers/0/count", "path": "/spec/workers/0/standby"}]`, required)
	s.patchShop(types.StrategicMergePatchType, `{"spec": {"workers": [{"name": "general", "count": null}]}}`, required)
	s.patchShop(types.StrategicMergePatchType, `{"spec": {"workers": [{"name": "new"}]}}`, required)
	s.patchShop(types.StrategicMergePatchType, `{"spec": {"workers": [{"name": "general"}, {"$patch": "replace"}]}}`, required)

	s.patchShop(types.StrategicMergePatchType, `{"spec": {"workers": [{"name": "general", "standby": 1}]}}`, "")
	s.expect("PATCH", path+"?fieldManager=bob", shopWithWorkers("{name: general, count: 2, nodeLabels: {a: b}}"), 200)
	s.expect("GET", path, "", 200, `"count":2`)
	s.patchShop(types.JSONPatchType, `[{"op": "replace", "path": "/spec/workers/0/count", "value": 0}]`, "")
	s.patchShop(types.MergePatchType, `{"spec": {"gateways": {"count": 2}}}`, "")
	s.patchShop(types.MergePatchType, `{"spec": {"gateways": {"count": null}}}`, "spec.gateways."+required)
	s.patchShop(types.MergePatchType, `{"spec": {"gateways": {"count": 0}}}`, "")
}

func TestServerSideApplyLeavesNoGroupWithoutItsCount(t *testing.T) {
	s := newSite(t)
	const path = clustersPath + "/shop"
	s.patchShopAs("ann", shopWithWorkers("{name: general, count: 2}"), 201)
	s.patchShopAs("bob", shopWithWorkers("{name: general, count: 2}"), 200)
	s.expect("PATCH", path+"?fieldManager=ann&force=true", shopWithWorkers("{name: general, count: 3}"), 200)
	s.patchShopAs("ann", shop, 422)
	s.expect("GET", path, "", 200, `"count":3`)
}

func (s *site) patchShopAs(manager, body string, code int) {
	s.t.Helper()
	s.expect("PATCH", clustersPath+"/shop?fieldManager="+manager, body, code)
}

func TestErrorsOfTypeNameTheirField(t *testing.T) {
	s := newSite(t)
	bad := shopWith("version: 1.34, backup: {every: 1d}, controlPlane: {count: 1, minimum: {memory: 64GB}}")
	words := []string{`Cluster.muster.dev \"shop\"`, "spec.version", "v1.34.3", "spec.backup.every", "24h", "spec.controlPlane.minimum.memory", "64Gi"}
	s.expect("POST", clustersPath, bad, 422, words...)
	s.expect("POST", clustersPath, shop, 201)
	s.expect("PUT", clustersPath+"/shop", bad, 422, words...)
	s.expect("PATCH", clustersPath+"/shop?fieldManager=me", bad, 422, words...)
	for _, patchType := range []types.PatchType{types.MergePatchType, types.StrategicMergePatchType} {
		s.patchShop(patchType, `{"spec": {"backup": {"every": "1d"}}}`, "spec.backup.every")
	}
	s.patchShop(types.JSONPatchType, `[{"op": "add", "path": "/spec/backup", "value": {"every": "1d"}}]`, "spec.backup.every")
	if answer := s.expect("POST", "/api/v1/namespaces/default/secrets", "{metadata: {name: db}, stringData: {pin: 987654}}", 422, "stringData[pin]"); strings.Contains(answer, "987654") {
		t.Errorf("the refusal quotes a Secret: %s", answer)
	}
	s.expect("POST", clustersPath, strings.Repeat(" ", 4<<20), http.StatusRequestEntityTooLarge)
}

func TestLiftingTheProtectionChangesNothingElse(t *testing.T) {
	s := newSite(t)
	const rest = "backup: {every: 1h}, controlPlane: {count: 3, minimum: {memory: %s}}"
	s.patchShopAs("me", shopWith("deletionProtection: true, "+fmt.Sprintf(rest, "1Gi")), 201)
	s.expect("PATCH", clustersPath+"/shop?fieldManager=me", shop, 403, "spec.deletionProtection", "also change spec.controlPlane")
	s.expect("PUT", clustersPath+"/shop?dryRun=All", shop, 403, "spec.deletionProtection")
	s.expect("PATCH", clustersPath+"/shop", `{"spec": {"deletionProtection": false, "wipe": {"paths": ["/data"]}}}`, 403, "spec.wipe")
	s.expect("PATCH", clustersPath+"/shop", `{"metadata": {"labels": {"a": "b"}}, "spec": {"deletionProtection": null}}`, 403, "metadata.labels")
	s.expect("GET", clustersPath+"/shop", "", 200, `"generation":1`)
	s.patchShopAs("me", shopWith(fmt.Sprintf(rest, "1024Mi")), 200)
	s.patchShopAs("me", shop, 200)
}

func TestASecretInUseStays(t *testing.T) {
	const (
		secrets, group = "/api/v1/namespaces/default/secrets", "/apis/muster.dev/v1/"
		ref            = "{namespace: default, name: s}"
		app            = "cluster: shop, containers: [{name: c, image: i, %s}], %s"
	)
	for _, c := range []struct{ collection, spec, key string }{
		{"namespaces/default/clusters", "controlPlane: {count: 1}, manifests: [{secret: s}]", ""},
		{"namespaces/default/clusters", "controlPlane: {count: 1}, manifests: [{secret: s, key: k}]", "k"},
		{"namespaces/default/clusters", "controlPlane: {count: 1}, files: [{name: k, secret: s}]", "k"},
		{"namespaces/default/clusters", "controlPlane: {count: 1}, registries: {r.example: {caRef: {name: s}}}", "ca.crt"},
		{"namespaces/default/clusters", "controlPlane: {count: 1}, proxy: {http: 'http://p.example:3128', authRef: {name: s}}", "password"},
		{"namespaces/default/apps", fmt.Sprintf(app, "env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]", ""), "k"},
		{"namespaces/default/apps", fmt.Sprintf(app, "envFrom: [{secretRef: {name: s}}]", ""), ""},
		{"hosts", "bmc: {address: 'redfish://127.0.0.1', credentials: {name: s}}", "username"},
		{"hosts", "bmc: {address: 'redfish://127.0.0.1', tls: {caRef: " + ref + "}}", "ca.crt"},
		{"siteconfigs", "backup: {to: 's3://bucket', credentials: " + ref + "}", "AWS_ACCESS_KEY_ID"},
		{"siteconfigs", "registries: {r.example: {authRef: " + ref + "}}", "password"},
	} {
		s := newSite(t)
		const secret = "{metadata: {name: s}, stringData: {k: v, spare: v, username: v, password: v, ca.crt: v, AWS_ACCESS_KEY_ID: v}}"
		s.expect("POST", secrets, secret, 201)
		s.expect("POST", "/api/v1/namespaces/other/secrets", secret, 201)
		s.expect("POST", group+c.collection, "{metadata: {name: default}, spec: {"+c.spec+"}}", 201)
		user := strings.TrimSuffix(strings.TrimPrefix(c.collection, "namespaces/default/"), "s") + "/default"
		for _, path := range []string{secrets + "/s", secrets + "/s?dryRun=All", secrets} {
			s.expect("DELETE", path, "", 403, "in use by "+user)
		}
		if c.key != "" {
			s.expect("PATCH", secrets+"/s", `{"data": {"`+c.key+`": null}}`, 403, "the key "+c.key, user)
		}
		s.expect("PATCH", secrets+"/s", `{"data": {"spare": null}, "stringData": {"k": "new", "password": "new"}}`, 200)
		s.expect("DELETE", "/api/v1/namespaces/other/secrets/s", "", 200)
		s.expect("DELETE", group+c.collection+"/default", "", 200)
		s.expect("DELETE", secrets+"/s", "", 200)
	}
}
