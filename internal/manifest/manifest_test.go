package manifest_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/muster/muster/internal/manifest"
)

const head = "apiVersion: muster.dev/v1\nkind: Cluster\nmetadata: {name: shop}\n"

func check(text string) ([]manifest.Document, error) {
	documents, err := manifest.Read("f", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return documents, manifest.Check(documents, "default", func(d manifest.Document) bool { return d.Kind != "Host" })
}

func TestWhatIsAmbiguousOrOfTheWrongTypeIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		head + "spec:\n  workers: []\n  paused: true\n  workers: []\n": `line 7: the key "workers" is already defined at line 5`,
		head + head:           "put a line of ---",
		head + "---\n" + head: `f line 5: Cluster "shop" is also described at f line 1`,
		head + "---\n" + strings.Replace(head, "shop", "shop, namespace: default", 1): "also described",
		"{}\n" + `{"spec": {"workers": [], "workers": []}}`:                           `line 2 has a duplicate field "spec.workers"`,
		head + "spec: {controlPlane: {count: 010}}":                                   "line 4: a number that begins with 0",
		head + "spec: {version: {{ version }}}":                                       "template",
		head + "spec: {workers: [{name: a, count: 1}, {name: b}]}":                    `spec.workers[1].count: Required value: say how many hosts group "b"`,
		head + "spec: {workers: [{name: a, count: null}]}":                            "spec.workers[0].count: Required",
		head + "spec: {workers: [{name: a, Count: 1}]}":                               "spec.workers[0].count: Required",
		head + "spec: {workers: [{name: a, count: '1'}]}":                             "drop the quotes",
		head + "spec: {workers: [{name: a, count: 4294967296}]}":                      "fits 32 bits",
		head + "spec: {workers: {name: a, count: 1}}":                                 "spec.workers: Invalid value: must be a list",
		head + "spec: {controlPlane: {minimum: {memory: 64GB}}}":                      `spec.controlPlane.minimum.memory: Invalid value: "64GB": must be a quantity; write 64Gi`,
		head + "spec: {backup: {every: 1d}}":                                          "write 24h",
		head + "spec: {backup: {every: 2 weeks}}":                                     "write 336h",
		head + "spec: {version: 1.34}":                                                "spec.version: Invalid value: 1.34: must name a Release in full",
		head + "spec: {controlPlane: {nodeLabels: {gpu: yes}}}":                       "nodeLabels[gpu]: Invalid value: true: must be text",
		"{apiVersion: v1, kind: Secret, metadata: {name: 7}}":                         "metadata.name: Invalid value: 7",
		"{apiVersion: v1, kind: Secret, stringData: {pin: 1234}}":                     "stringData[pin]: Invalid value: must be text",
		"{apiVersion: v1, kind: Secret, data: {pin: hunter2}}":                        "data[pin]: Invalid value: must be base64",
		"metadata: {name: shop}":                                                      "needs an apiVersion and a kind",
		"name,rack\nh1,r1\n":                                                          "this is no resource",
		"{apiVersion: v1, kind: Secret}":                                              "f line 1: the Secret has no metadata.name",
		"a: &a [*a]":                                                                  "cannot be read",
	} {
		if _, err := check(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v\nwant %s", text, err, want)
		}
	}
}

func TestFilesAreReadAsWritten(t *testing.T) {
	const host = `{"apiVersion": "muster.dev/v1", "kind": "Host", "metadata": {"name": "h"}}`
	for text, want := range map[string]string{
		head + "spec: {paused: yes}":                                                `"paused":true`,
		head + "spec: {rollout: {reboot: 2026-01-31}}":                              `"reboot":"2026-01-31"`,
		head + "spec: {controlPlane: {nodeLabels: {on: 'no', 1: a}}}":               `{"1":"a","on":"no"}`,
		head + "spec: {workers: [&a {name: a, count: 0}, {name: b, <<: *a}]}":       `{"count":0,"name":"b"}`,
		"---\n# nothing\n---\n" + head + "---\n":                                    `"shop"`,
		head + "---\n" + strings.Replace(head, "shop", "shop, namespace: other", 1): `"other"`,
		host + strings.Replace(host, `"h"`, `"second"`, 1):                          `"second"`,
		host + "\n---\n" + head:                                                     `"shop"`,
		`{"apiVersion": "muster.dev/v1", "kind": "Cluster", "metadata": {"name": "a"}, "spec": {"workers": [{"count": 2.0}]}}`: `{"count":2}`,
		`{"apiVersion": "v1", "kind": "List", "items": [` + host + `]}`:                                                        `"kind":"Host"`,
		"{apiVersion: muster.dev/v1, kind: HostList, items: [{metadata: {name: h}}]}":                                          `"kind":"Host"`,
	} {
		documents, err := check(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := string(documents[len(documents)-1].JSON); !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s\nwant %s", text, got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(head + "spec: {workers: [&a {name: a, count: 0}, {<<: *a}], backup: {every: 1d}}")
	f.Add(`{"apiVersion": "v1", "kind": "SecretList", "items": [{"data": {"a": 1}}]}{}`)
	f.Fuzz(func(t *testing.T, text string) {
		documents, _ := check(text)
		for _, document := range documents {
			if !json.Valid(document.JSON) || document.Kind == "" {
				t.Errorf("read %s", document.JSON)
			}
		}
	})
}
