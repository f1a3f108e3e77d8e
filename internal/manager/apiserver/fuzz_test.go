package apiserver

import (
	"net/http"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/muster/muster/api"
)

// A body that passes goes on to the library, which would decode an amount of any size, and a kind other than the path's.
func FuzzABodyThatPassesIsSafeToDecode(f *testing.F) {
	mediaTypes := []string{runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf, string(types.ApplyYAMLPatchType), string(types.MergePatchType), string(types.JSONPatchType)}
	f.Add(uint8(0), `{"kind":"Host","status":{"facts":{"memory":"1Gi","cpu":4}}}`)
	f.Add(uint8(0), `{"kind":"Host","status":{"facts":{"memory":"1e40"}}}`)
	f.Add(uint8(1), "kind: Host\nmetadata: {name: &a h1, labels: {a: *a}}\nstatus: {facts: {memory: 1e3}}")
	f.Add(uint8(2), "k8s\x00\x0a\x06\x12\x04Host")
	f.Add(uint8(3), "Kind: Cluster")
	f.Add(uint8(5), `[{"op":"copy","from":"/metadata/name","path":"/status/facts/memory"}]`)
	f.Fuzz(func(t *testing.T, form uint8, content string) {
		mediaType := mediaTypes[int(form)%len(mediaTypes)]
		r := &http.Request{Method: http.MethodPut, Header: http.Header{"Content-Type": {mediaType}}}
		if strings.Contains(mediaType, "patch") {
			r.Method = http.MethodPatch
		}
		host := &api.Host{}
		sent, err := parseBody(r, host, []byte(content))
		if err != nil || sent.otherKind(host) != "" || len(sent.faults(host)) > 0 {
			return
		}
		if sent.patchType == types.JSONPatchType {
			patch, _ := jsonpatch.DecodePatch(sent.json)
			sent.json, _ = patch.Apply([]byte(`{"kind":"Host","metadata":{"name":"1e20"},"status":{"facts":{"cpu":"1"}}}`))
		}
		if utiljson.Unmarshal(sent.json, host) != nil {
			return
		}
		if host.Kind != "" && host.Kind != "Host" {
			t.Errorf("a %s passes as a Host", host.Kind)
		}
		for _, amount := range []string{host.Status.Facts.CPU.String(), host.Status.Facts.Memory.String()} {
			if _, err := api.ParseQuantity(amount); err != nil {
				t.Errorf("%s passes: %v", amount, err)
			}
		}
	})
}
