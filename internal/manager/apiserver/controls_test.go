package apiserver_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func TestControlCharactersAreRefusedWhereTheyHaveNoUse(t *testing.T) {
	const secrets, apps = "/api/v1/namespaces/default/secrets", "/apis/muster.dev/v1/namespaces/default/apps"
	s := newSite(t)
	for _, control := range []string{`\e[2J`, `\a`, `\x7f`, `\u009b`, `\u202e`, `a\rb`} {
		for path, fields := range map[string]string{
			"type":                             `type: "a%"`,
			"metadata.annotations[note]":       `metadata: {name: s, annotations: {note: "%"}}`,
			"metadata.ownerReferences[0].kind": `metadata: {name: s, ownerReferences: [{apiVersion: v1, kind: "%", name: a, uid: b}]}`,
		} {
			if path == "type" {
				fields += ", metadata: {name: s}"
			}
			s.expect("POST", secrets, "{"+strings.ReplaceAll(fields, "%", control)+"}", 422, path+": Invalid value: holds the control character U+")
		}
	}
	s.expect("POST", secrets, `{metadata: {name: s}, type: "Opaque\nforged"}`, 422, "U+000A")
	s.expect("POST", secrets, `{metadata: {name: s, annotations: {note: "two\r\n\tlines, שלום"}}, stringData: {key: "\e\0"}}`, 201)
	s.expect("PATCH", secrets+"/s", `{"metadata": {"annotations": {"note": "\u001b"}}}`, 422, "U+001B")

	app := `{metadata: {name: a}, spec: {cluster: shop, restartedAt: "%", containers: [{name: c, image: i, args: ["\e"], env: [{name: PS1, value: "\e[1m"}]}]}}`
	s.expect("POST", apps, strings.ReplaceAll(app, "%", `\e`), 422, "spec.restartedAt")
	s.expect("POST", apps, strings.NewReplacer("%", "", "[1m", `\u009b`).Replace(app), 422, "spec.containers[0].env[0].value")
	s.expect("POST", apps, strings.ReplaceAll(app, "%", ""), 201)
}

func TestAStoredObjectWithControlCharactersCanBeChangedAndDeleted(t *testing.T) {
	const path = "/api/v1/namespaces/default/secrets/old"
	s := newSite(t)
	s.control(func(tx *store.Tx) error {
		return record.Secrets.Put(tx, &corev1.Secret{Type: "a\x1b[2J\nb", ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: "old", UID: "old", Annotations: map[string]string{"note": "\a"}, Finalizers: []string{"example.com/hold"},
		}})
	})
	s.expect("PATCH", path, `{"stringData": {"key": "new"}}`, 200)
	s.expect("PATCH", path, `{"metadata": {"annotations": {"note": "\u001b"}}}`, 422)
	s.expect("DELETE", path, "", 200)
	s.expect("PATCH", path, `{"metadata": {"finalizers": null}}`, 200)
	s.expect("GET", path, "", 404)
}
