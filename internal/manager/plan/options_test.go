package plan_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const siteDefaults = `{registries: {docker.io: {mirrors: ["https://site"], authRef: {namespace: site, name: login}}}, proxy: {https: "http://site"}}`

// siteWith has the cluster shop/a, a SiteConfig, and Secrets whose values hold "hunter2".
func siteWith(t *testing.T, defaults, spec string) (store.View, *api.Cluster) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "a"}}
	config := &api.SiteConfig{ObjectMeta: metav1.ObjectMeta{Name: api.SiteConfigName}}
	must(yaml.UnmarshalStrict([]byte(spec), &cluster.Spec))
	must(yaml.UnmarshalStrict([]byte(defaults), &config.Spec))
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	must(err)
	t.Cleanup(records.Close)
	authority := pki.NewAuthority("registry", time.Now())
	must(records.Update(t.Context(), func(tx *store.Tx) error {
		// The transaction fails if any write does.
		for key, data := range map[string]map[string][]byte{
			"site/login": {"username": []byte("site"), "password": []byte("hunter2")},
			"shop/login": {"username": []byte("shop\n"), "password": []byte("hunter2@/\n"), "ca.crt": []byte("hunter2")},
			"shop/bmc":   {"username": []byte("root"), "password": []byte("hunter2"), "ca.crt": []byte(authority.Certificate)},
			"shop/ca":    {"ca.crt": []byte(authority.Key + authority.Certificate)},
			"shop/big":   {"big": []byte(strings.Repeat("hunter2", 20000))},
		} {
			namespace, name, _ := strings.Cut(key, "/")
			_ = record.Secrets.Put(tx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: data})
		}
		_ = record.BMCSecrets.Put(tx, &record.BMCSecret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "bmc"}})
		_, _ = record.SiteConfigs.Put(tx, config), record.Clusters.Put(tx, cluster)
		return nil
	}))
	return records.Snapshot(), cluster
}

func TestOptionsOf(t *testing.T) {
	const (
		private   = `"noProxy":["10.0.0.0/8","172.16.0.0/12","192.168.0.0/16","fc00::/7"`
		apiFile   = `{files: [{name: username, secret: login}]}`
		kubelets  = `{extraArgs: {kubelet: {v: "1", a: b}}, workers: [{name: web, kubelet: {maxPods: 9, extraArgs: {v: "2"}}}]}`
		plane     = api.ControlPlaneGroup
		apis, own = protocol.TierAPI, protocol.TierNode
	)
	for _, c := range []struct {
		defaults, spec string
		tier           protocol.Tier
		group, want    string
	}{
		{`{}`, `{extraArgs: {kubelet: {}}, registries: {a: {}}, controlPlane: {nodeLabels: {a: b}, kubelet: {evictionHard: {}}}}`, own, plane, `{}`},
		{`{}`, apiFile, apis, plane, `{"files":{"apiServer":{"username":"c2hvcAo="}}}`},
		{`{}`, apiFile, own, plane, `{}`},
		{`{}`, apiFile, apis, "web", `{}`},
		{`{}`, kubelets, own, "web", `{"args":{"kubelet":{"a":"b","v":"2"}},"kubelet":{"maxPods":9}}`},
		{`{}`, kubelets, own, plane, `{"args":{"kubelet":{"a":"b","v":"1"}}}`},
		{siteDefaults, `{}`, own, "web", `{"registries":{"docker.io":{"mirrors":["https://site"]}},"logins":{"site":"c2l0ZTpodW50ZXIy"},"proxy":{"https":"http://site",` + private + `]}}`},
		{siteDefaults, `{}`, own, api.GatewaysGroup, `{}`},
		{siteDefaults, `{}`, protocol.TierControllers, plane, `{}`},
		{siteDefaults, `{registries: {docker.io: {mirrors: ["https://mine"]}}, proxy: {}}`, own, "web", `{"registries":{"docker.io":{"mirrors":["https://mine"]}}}`},
		{siteDefaults, `{registries: {docker.io: {authRef: {name: login}}}, proxy: {}}`, own, "web", `{"logins":{"registry-1.docker.io":"c2hvcDpodW50ZXIyQC8="}}`},
		{siteDefaults, `{proxy: {http: "http://mine", noProxy: [a], authRef: {name: login}}}`, apis, plane, `{"proxy":{"http":"http://shop:hunter2%40%2F@mine",` + private + `,"a"]}}`},
	} {
		view, cluster := siteWith(t, c.defaults, c.spec)
		options, err := plan.OptionsOf(view, cluster, c.tier, c.group)
		if got, _ := json.Marshal(options); err != nil || string(got) != c.want {
			t.Errorf("%s, for %s of %s:\ngot  %s, %v\nwant %s", c.spec, c.tier, c.group, got, err, c.want)
		}
	}
}

func TestWhatBlocksOptionsIsNamedAndNeverQuoted(t *testing.T) {
	for spec, want := range map[string]string{
		`{files: [{name: a, secret: absent, program: kubelet}]}`:                 `spec.files[0] names Secret "absent", which is not in namespace "shop"`,
		`{files: [{name: a, secret: login, program: kubelet}]}`:                  `needs the key "a"`,
		`{files: [{name: big, secret: big, program: kubelet}]}`:                  "the limit is 128",
		`{files: [{name: password, secret: bmc, program: kubelet}]}`:             "is a BMC's",
		`{registries: {a: {authRef: {name: bmc}}}}`:                              "is a BMC's",
		`{registries: {a: {caRef: {name: bmc}}}}`:                                "is a BMC's",
		`{proxy: {https: "http://p", authRef: {name: bmc}}}`:                     "is a BMC's",
		`{registries: {a: {caRef: {name: login}}}}`:                              "holds no certificate",
		`{registries: {a: {mirrors: ["https://site"], authRef: {name: login}}}}`: "A host takes one",
	} {
		view, cluster := siteWith(t, siteDefaults, spec)
		_, err := plan.OptionsOf(view, cluster, protocol.TierNode, api.ControlPlaneGroup)
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}

func TestAKeyBesideAnAuthorityStaysBehind(t *testing.T) {
	view, cluster := siteWith(t, `{}`, `{registries: {a: {caRef: {name: ca}}}}`)
	options, err := plan.OptionsOf(view, cluster, protocol.TierNode, api.ControlPlaneGroup)
	if got := options.Registries["a"].Authorities; err != nil || !strings.Contains(got, "BEGIN CERTIFICATE") || strings.Contains(got, "KEY-") {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestUsersOfSecret(t *testing.T) {
	view, _ := siteWith(t, siteDefaults, `{files: [{name: a, secret: file}], registries: {a: {caRef: {name: ca}}}, proxy: {authRef: {name: proxy}}}`)
	for key, want := range map[string]int{"shop/file": 1, "shop/ca": 1, "shop/proxy": 1, "site/login": 1, "shop/login": 0, "rival/file": 0} {
		namespace, name, _ := strings.Cut(key, "/")
		if users := plan.UsersOfSecret(view, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}); len(users) != want {
			t.Errorf("%s has %d users, want %d", key, len(users), want)
		}
	}
}
