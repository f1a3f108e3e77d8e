package apiserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manifest"
)

// body is a write as it was sent. Decoding loses what was left out, and its errors seldom name a field.
type body struct {
	// patchType is empty for a whole object.
	patchType types.PatchType
	json      []byte
}

type bodyKey struct{}

// bodyReader refuses values of the wrong type, and keeps the body in the request's context for checkCounts.
type bodyReader struct {
	next     http.Handler
	scheme   *runtime.Scheme
	served   map[string]map[string]rest.Storage
	maxBytes int64
}

func (b bodyReader) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	info, _ := request.RequestInfoFrom(r.Context())
	if info == nil || b.served[info.APIGroup][info.Resource] == nil || r.Method != http.MethodPost && r.Method != http.MethodPut && r.Method != http.MethodPatch {
		b.next.ServeHTTP(w, r)
		return
	}
	content, err := io.ReadAll(io.LimitReader(r.Body, b.maxBytes+1))
	if err != nil {
		route.Fail(w, apierrors.NewBadRequest("reading the request: "+err.Error()))
		return
	}
	// What is too large or cannot be parsed is the library's to refuse.
	var sent body
	if int64(len(content)) <= b.maxBytes {
		sent = parseBody(r, content)
	}
	model := b.served[info.APIGroup][info.Resource].New()
	if faults := sent.faults(model); len(faults) > 0 {
		kinds, _, _ := b.scheme.ObjectKinds(model)
		route.Fail(w, apierrors.NewInvalid(schema.GroupKind{Group: info.APIGroup, Kind: kinds[0].Kind}, cmp.Or(info.Name, sent.name()), faults))
		return
	}
	r = r.WithContext(context.WithValue(r.Context(), bodyKey{}, sent))
	r.Body = io.NopCloser(bytes.NewReader(content))
	b.next.ServeHTTP(w, r)
}

func parseBody(r *http.Request, content []byte) (sent body) {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if sent.json = content; r.Method == http.MethodPatch {
		patchType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
		mediaType, sent.patchType = patchType, types.PatchType(patchType)
	}
	if strings.HasSuffix(mediaType, "yaml") {
		sent.json, _ = yaml.YAMLToJSON(content)
	}
	return sent
}

func (b body) faults(model runtime.Object) (faults field.ErrorList) {
	if b.patchType != types.JSONPatchType {
		return manifest.Faults(model, b.json)
	}
	var operations []struct {
		Op, Path string
		Value    json.RawMessage
	}
	_ = json.Unmarshal(b.json, &operations)
	for _, operation := range operations {
		if len(faults) == 0 && (operation.Op == "add" || operation.Op == "replace") {
			faults = manifest.FaultsAt(model, operation.Path, operation.Value)
		}
	}
	return faults
}

func (b body) name() string {
	var identity manifest.Identity
	_ = json.Unmarshal(b.json, &identity)
	return identity.Metadata.Name
}
