package bundle

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
)

func TestSecretsLeaveLogs(t *testing.T) {
	for log, want := range map[string]string{
		"a\n-----BEGIN EC PRIVATE KEY-----\nAAAA\n-----END EC PRIVATE KEY-----\nb": "a\nREDACTED\nb",
		"a\n-----BEGIN PRIVATE KEY-----\nAAAA\nAA":                                 "a\nREDACTED",
		"AAAA\nAA==\n-----END PRIVATE KEY-----\nb":                                 "REDACTED\nb",
		"join with muster1.abcd1234.abcdefgh.00ff now":                             "join with REDACTED now",
		"as muster1api.abcd1234.abcdefgh":                                          "as REDACTED",
		"jwt eyJhbGci.eyJzdWIi.c2ln-_ ends":                                        "jwt REDACTED ends",
		"Authorization: Basic YWRtaW46YWRtaW4=":                                    "Authorization: Basic REDACTED",
		"via http://bob:p@ss@proxy:3128/x failed":                                  "via http://REDACTED@proxy:3128/x failed",
		`DB_PASSWORD=abc user=bob`:                                                 `DB_PASSWORD=REDACTED user=bob`,
		`{"token": "a \" b","n":1}`:                                                `{"token": REDACTED,"n":1}`,
		`msg="{\"password\":\"a b\"}"`:                                             `msg="{\"password\":REDACTED}"`,
		`--client-secret='a b' --v=2`:                                              `--client-secret=REDACTED --v=2`,
		`secret "web" not found; --token-file=/etc/x`:                              `secret "web" not found; --token-file=/etc/x`,
	} {
		if got := new(redactor).text(log); got != want {
			t.Errorf("%q became %q, want %q", log, got, want)
		}
	}
}

func TestWhatASpecHeldLeavesLogsToo(t *testing.T) {
	var object map[string]any
	err := yaml.Unmarshal([]byte(`
metadata: {name: web, annotations: {note: sesame-1}}
spec:
  extraArgs: {apiServer: {oidc-client-id: sesame-2}}
  proxy: {http: "http://bob:sesame-3@proxy"}
  containers:
  - {image: web, args: [--key=sesame-4, password], env: [{name: A, value: "sesame-5 \"sesame\""}, {name: B, value: "1"}]}
status: {effectiveSpec: {extraArgs: {kubelet: {a: sesame-7}}}, conditions: [{message: "cannot use sesame-2"}]}`), &object)
	if err != nil {
		t.Fatal(err)
	}
	var r redactor
	r.hideSpec(object)
	r.hideQuotes(object)
	encoded, _ := yaml.Marshal(object)
	all := string(encoded) + r.text(`1 key sesame-4, password=sesame-6, Value:"sesame-5 \"sesame\""`)
	if strings.Contains(all, "sesame") {
		t.Errorf("a secret is left:\n%s", all)
	}
	for _, kept := range []string{"oidc-client-id", "name: A", "image: web", "@proxy", "cannot use", "1 key"} {
		if !strings.Contains(all, kept) {
			t.Errorf("%q is gone:\n%s", kept, all)
		}
	}
}

func TestHostsInTroubleArePickedFirst(t *testing.T) {
	host := func(name, group, problem string, connected metav1.ConditionStatus) api.Host {
		host := api.Host{ObjectMeta: metav1.ObjectMeta{Name: name}}
		host.Status.Conditions = []metav1.Condition{{Type: api.HostConnected, Status: connected}}
		if group != "" {
			host.Status.Claim, host.Status.Progress = &api.HostClaim{Group: group}, &api.HostProgress{Done: true, Problem: problem}
		}
		return host
	}
	hosts := []api.Host{
		host("idle", "", "", "True"), host("worker", "general", "", "True"), host("other", "general", "", "True"),
		host("silent", "general", "", "False"), host("control", api.ControlPlaneGroup, "", "True"), host("failing", "general", "it ends", "True"),
	}
	if got := pick(hosts, 3); !slices.Equal(got, []string{"failing", "control", "worker"}) {
		t.Errorf("picked %v", got)
	}
}
