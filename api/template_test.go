package api

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func fromYAML[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func writtenCluster(t *testing.T, spec string) (*Cluster, string) {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte("{metadata: {name: shop}, spec: {template: standard, " + spec + "}}"))
	if err != nil {
		t.Fatal(err)
	}
	cluster := fromYAML[Cluster](t, string(encoded))
	cluster.NoteZeros(encoded)
	return cluster, string(encoded)
}

func specJSON(encoded []byte) string {
	var whole struct{ Spec map[string]any }
	_ = json.Unmarshal(encoded, &whole)
	spec, _ := json.Marshal(whole.Spec)
	return string(spec)
}

func TestAClustersOwnFieldsLieOverItsTemplates(t *testing.T) {
	template := fromYAML[ClusterSpec](t, `{version: v1.34.3, controlPlane: {count: 3, standby: 1}, ingress: {enabled: true}, deletionProtection: true,
		workers: [{name: general, count: 2, nodeLabels: {a: "1"}, taints: [{key: t, effect: NoSchedule}], spread: {key: rack, max: 2}}],
		rollout: {drainTimeout: 5m}, manifests: [{secret: theirs}], files: [{name: a.yaml, secret: theirs, key: k}]}`)
	before := template.DeepCopy()
	for _, c := range []struct {
		own, locked string
		// want has a field's value, or "" for one that is not set.
		want map[string]string
	}{
		{"", "", map[string]string{"controlPlane.count": "3", "workers.general.count": "2", "ingress.enabled": "true"}},
		{"workers: [{name: general, nodeLabels: {b: '2'}}]", "", map[string]string{"workers.general.count": "2", "workers.general.nodeLabels": `{"a":"1","b":"2"}`}},
		{"workers: [{name: general, count: 0, taints: []}]", "", map[string]string{"workers.general.count": "", "workers.general.taints": ""}},
		{"workers: [{name: general, spread: {key: row}}]", "", map[string]string{"workers.general.spread": `{"key":"row"}`}},
		{"workers: [{name: gpu, count: 1}]", "", map[string]string{"workers.general.count": "2", "workers.gpu.count": "1"}},
		{"controlPlane: {standby: 0}, ingress: {enabled: false}, deletionProtection: false, rollout: {drainTimeout: 0s}", "",
			map[string]string{"controlPlane.count": "3", "controlPlane.standby": "", "ingress.enabled": "", "deletionProtection": "", "rollout.drainTimeout": ""}},
		{"manifests: [{secret: mine}], files: [{name: a.yaml, secret: mine}]", "",
			map[string]string{"manifests": `[{"secret":"theirs"},{"secret":"mine"}]`, "files": `[{"name":"a.yaml","secret":"mine"}]`}},
		{"version: v1.33.4, ingress: {enabled: false}, metrics: none", "version ingress metrics", map[string]string{"version": `"v1.34.3"`, "ingress.enabled": "true", "metrics": ""}},
		{"workers: [{name: general, count: 5, standby: 1}, {name: gpu, count: 1}]", "workers.general.count",
			map[string]string{"workers.general.count": "2", "workers.general.standby": "1", "workers.gpu.count": "1"}},
		{"workers: [{name: general, removeFirst: [h1]}, {name: gpu, count: 1}], rollout: {reboot: now}", "workers rollout",
			map[string]string{"workers.general.removeFirst": `["h1"]`, "workers.gpu.count": "", "rollout.reboot": `"now"`}},
	} {
		cluster, written := writtenCluster(t, c.own)
		got := Overlay(template, strings.Fields(c.locked), &cluster.Spec, cluster.Status.Template.Zeros).Settings(nil)
		for path, want := range c.want {
			if got[path] != want {
				t.Errorf("with {%s} and the locks %q, %s is %q, want %q", c.own, c.locked, path, got[path], want)
			}
		}
		// What is read back must mean the same when it is written again.
		if encoded, _ := json.Marshal(cluster); specJSON(encoded) != specJSON([]byte(written)) {
			t.Errorf("{%s} reads back as %s", c.own, specJSON(encoded))
		}
	}
	if fmt.Sprint(before.Settings(nil)) != fmt.Sprint(template.Settings(nil)) {
		t.Error("the template was written to")
	}
}

func TestOnlyAnotherValueOverridesALock(t *testing.T) {
	template := fromYAML[ClusterSpec](t, `{version: v1.34.3, controlPlane: {count: 3}, ingress: {enabled: true}}`)
	cluster, _ := writtenCluster(t, "version: v1.34.3, controlPlane: {count: 1, standby: 0}, ingress: {enabled: false}, rollout: {reboot: now}, metrics: none")
	got := Overridden(template, []string{"version", "controlPlane", "ingress", "rollout"}, &cluster.Spec, cluster.Status.Template.Zeros)
	if want := "map[controlPlane.count:1 ingress.enabled:false]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestTemplatesAreValidated(t *testing.T) {
	for spec, want := range map[string]string{
		`cluster: {}`: "",
		`cluster: {workers: [{name: a, autoscale: {max: 3}}]}, locked: [workers.a.autoscale, network]`: "",
		`cluster: {controlPlane: {count: 2}}`:                                                       "spec.cluster.controlPlane.count",
		`cluster: {paused: true}`:                                                                   "spec.cluster.paused",
		`cluster: {template: other}`:                                                                "spec.cluster.template",
		`cluster: {manifests: [{secret: "a@b"}]}`:                                                   "is no name of a Secret",
		`cluster: {controlPlane: {autoscale: {max: 3}}}`:                                            "only a group of workers",
		`cluster: {workers: [{name: a, autoscale: {min: 4, max: 3}}]}`:                              "no less than min",
		`cluster: {workers: [{name: a, autoscale: {max: 1000}}]}`:                                   "at most 1000 hosts",
		`cluster: {serviceAccounts: {publishAt: "http://muster"}}`:                                  "must be an https URL",
		`cluster: {maintenance: {window: {from: "2", to: "06:00"}}}`:                                "window.from",
		`cluster: {maintenance: {window: {from: "02:00", to: "02:00"}}}`:                            "a whole day",
		`cluster: {maintenance: {window: {days: [Saturday], from: "02:00", to: "06:00"}}}`:          `"Sat"`,
		`cluster: {maintenance: {window: {from: "02:00", to: "06:00", timeZone: Local}}}`:           "window.timeZone",
		`cluster: {maintenance: {window: {from: "02:00", to: "06:00", timeZone: Europe/Atlantis}}}`: "window.timeZone",
		`locked: [versio]`: "must be a field",
		`locked: [controlPlane.selector.matchLabels]`:    "locked whole",
		`locked: [workers.gpu]`:                          "names a group",
		`locked: [paused]`:                               "always a Cluster's own",
		`rollout: {waves: [{name: all}, {name: later}]}`: "leaves none for the next",
	} {
		got := fmt.Sprint(fromYAML[ClusterTemplate](t, "{metadata: {name: standard}, spec: {"+spec+"}}").Validate())
		if want == "" && got != "[]" || !strings.Contains(got, want) {
			t.Errorf("{%s}: got %s, want %q", spec, got, want)
		}
	}
}
