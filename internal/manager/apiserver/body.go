package apiserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"reflect"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/manager/auth/meter"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manifest"
)

// body is a write as it was sent. Decoding loses what was left out, and its errors seldom name a field.
type body struct {
	// patchType is empty for a whole object.
	patchType types.PatchType
	json      []byte
}

func (b body) isServerSideApply() bool { return b.patchType == types.ApplyYAMLPatchType }

type bodyKey struct{}

// bodyReader refuses values of the wrong type and bodies that cost too much to decode, and keeps the body in the request's context for checkCounts.
type bodyReader struct {
	next     http.Handler
	scheme   *runtime.Scheme
	served   map[string]map[string]rest.Storage
	maxBytes int64
}

func (b bodyReader) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	info, _ := request.RequestInfoFrom(r.Context())
	var served rest.Storage
	if info != nil {
		served = b.served[info.APIGroup][path.Join(info.Resource, info.Subresource)]
	}
	if served == nil || r.Method == http.MethodGet || r.Method == http.MethodHead {
		b.next.ServeHTTP(w, r)
		return
	}
	content, err := io.ReadAll(io.LimitReader(r.Body, b.maxBytes+1))
	if err != nil {
		route.Fail(w, apierrors.NewBadRequest("reading the request: "+err.Error()))
		return
	}
	model := served.New()
	kinds, _, _ := b.scheme.ObjectKinds(model)
	if r.Method == http.MethodDelete {
		model = &metav1.DeleteOptions{}
	}
	// What is too large or cannot be parsed is the library's to refuse.
	var sent body
	if int64(len(content)) <= b.maxBytes {
		sent, err = parseBody(r, model, content)
	}
	if err != nil {
		route.Fail(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	if err := meter.Of(r.Context()).Write(store.SizeOfJSON(sent.json)); err != nil {
		route.Fail(w, err)
		return
	}
	if other := sent.otherKind(model); other != "" {
		route.Fail(w, apierrors.NewBadRequest(fmt.Sprintf("the request holds a %.63q, which this path does not take", other)))
		return
	}
	if faults := firstFaults(sent.faults(model)); len(faults) > 0 {
		route.Fail(w, apierrors.NewInvalid(schema.GroupKind{Group: info.APIGroup, Kind: kinds[0].Kind}, cmp.Or(info.Name, sent.name()), faults))
		return
	}
	r = r.WithContext(context.WithValue(r.Context(), bodyKey{}, sent))
	r.Body = io.NopCloser(bytes.NewReader(content))
	b.next.ServeHTTP(w, r)
}

func parseBody(r *http.Request, model runtime.Object, content []byte) (sent body, err error) {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if sent.json = content; r.Method == http.MethodPatch {
		patchType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
		mediaType, sent.patchType = patchType, types.PatchType(patchType)
	}
	if mediaType == runtime.ContentTypeProtobuf && len(content) > 0 {
		return sent, manifest.CheckProtobuf(model, content)
	}
	if strings.HasSuffix(mediaType, "yaml") {
		if err := manifest.CheckYAML(content); err != nil {
			return body{}, err
		}
		sent.json, _ = yaml.YAMLToJSON(content)
	}
	return sent, nil
}

// otherKind returns a kind that the body names, and that is not the model's. The library would decode it as that, past all checks here.
func (b body) otherKind(model runtime.Object) string {
	// This reads the kind as the library does: in any case, and the last of several.
	var named struct{ Kind string }
	if _ = json.Unmarshal(b.json, &named); named.Kind == reflect.TypeOf(model).Elem().Name() {
		return ""
	}
	return named.Kind
}

func (b body) faults(model runtime.Object) (faults field.ErrorList) {
	if b.patchType != types.JSONPatchType {
		return manifest.Faults(model, b.json)
	}
	// This bounds the patch as a whole.
	if faults := manifest.Faults(&json.RawMessage{}, b.json); len(faults) > 0 {
		return faults
	}
	// What cannot be read is the library's to refuse.
	operations, _ := jsonpatch.DecodePatch(b.json)
	for _, operation := range operations {
		to, _ := operation.Path()
		from, _ := operation.From()
		_, inside, _ := strings.Cut(to, "/")
		switch value := operation["value"]; {
		case len(faults) > 0:
		case operation.Kind() != "test" && (inside == "" || strings.EqualFold(inside, "kind")):
			faults = field.ErrorList{field.Forbidden(field.NewPath("kind"), "a JSON patch changes neither the kind nor the whole object; name a field in each path")}
		case operation.Kind() == "move" || operation.Kind() == "copy":
			faults = manifest.FaultsOfMove(model, from, to)
		case value != nil && operation.Kind() != "test":
			faults = manifest.FaultsAt(model, to, *value)
		}
	}
	return faults
}

func (b body) name() string {
	var identity manifest.Identity
	_ = json.Unmarshal(b.json, &identity)
	return identity.Metadata.Name
}
