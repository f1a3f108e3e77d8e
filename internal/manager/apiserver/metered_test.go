package apiserver_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/manager/auth/meter"
)

const secretsPath = "/api/v1/namespaces/default/secrets"

func (s *site) send(ctx context.Context, method, path, contentType, body string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+adminToken)
	request.Header.Set("Content-Type", contentType)
	response := httptest.NewRecorder()
	s.handler.ServeHTTP(response, request)
	return response
}

func TestATenantInDebtIsToldToRetryAtEachStepOfAWrite(t *testing.T) {
	s := newSite(t)
	s.expect("POST", secretsPath, `{metadata: {name: s}}`, http.StatusCreated)
	const created, failing = `{"metadata":{"name":"new"}}`, `[{"op":"test","path":"/type","value":"other"}]`
	for name, c := range map[string]struct {
		method, path, body string
		paid               bool
		want               string
	}{
		"the body":       {"POST", "", created, false, "writes more than"},
		"admission":      {"POST", "", created, true, "too long to check"},
		"a dry creation": {"POST", "?dryRun=All", created, true, "too long"},
		"a dry deletion": {"DELETE", "/s?dryRun=All", "", true, "too long"},
		"a dry patch":    {"PATCH", "/s?dryRun=All", failing, true, "too long"},
	} {
		account := meter.NewAccount("tenant default")
		ctx, other := account.Open(t.Context()), meter.Of(account.Open(t.Context()))
		if c.paid {
			must(0, meter.Of(ctx).Write(meter.LeastWrite))
			meter.Of(ctx).Release()
		}
		for i := range 20 {
			must(0, other.Write((i*100+1)<<20))
		}
		other.Close()
		contentType := map[bool]string{true: "application/json-patch+json", false: "application/json"}[c.method == "PATCH"]
		got := s.send(ctx, c.method, secretsPath+c.path, contentType, c.body)
		if got.Code != http.StatusTooManyRequests || got.Header().Get("Retry-After") != "1" || !strings.Contains(got.Body.String(), c.want) {
			t.Errorf("%s: got %d with %v: %s", name, got.Code, got.Header(), got.Body)
		}
	}
}

func TestProtobufHasTheBoundsOfJSON(t *testing.T) {
	s := newSite(t)
	nest := func(number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
	}
	const metadata, data, owners, managed, fieldsV1 = 1, 2, 13, 17, 7
	valid := &corev1.Secret{Data: map[string][]byte{"key": []byte("value")}, ObjectMeta: metav1.ObjectMeta{
		Name: "s", Labels: map[string]string{"a": ""}, Finalizers: []string{"example.com/hold"}, CreationTimestamp: metav1.Now(),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: "a", UID: "b", Controller: new(true)}},
	}}
	for name, c := range map[string]struct {
		kind string
		raw  []byte
		want string
	}{
		"a valid one":           {"Secret", must(valid.Marshal()), `"key":"dmFsdWU="`},
		"a long list":           {"Secret", nest(metadata, slices.Repeat(nest(owners, nil), 5000)), "at most 2000 items"},
		"one in parts":          {"", slices.Repeat(nest(metadata, nest(owners, nil)), 5000), "at most 2000 items"},
		"many values":           {"Secret", slices.Repeat(nest(data, nil), 60_000), "at most 50000 values"},
		"deep managed fields":   {"Secret", nest(metadata, nest(managed, nest(fieldsV1, nest(1, []byte(strings.Repeat(`{"f:a":`, 100)))))), "64 deep"},
		"a key past its entry":  {"Secret", slices.Concat(nest(data, []byte{1<<3 | 2, 2}), nest(data, nil)), "not valid protobuf"},
		"one given as a number": {"Secret", slices.Concat(nest(data, []byte{1 << 3, 2}), nest(data, nil)), "not valid protobuf"},
		"another kind":          {"SecretList", nil, "does not take"},
	} {
		envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: c.kind}, Raw: c.raw}
		got := s.send(t.Context(), "POST", secretsPath, runtime.ContentTypeProtobuf, "k8s\x00"+string(must(envelope.Marshal())))
		if !strings.Contains(got.Body.String(), c.want) {
			t.Errorf("%s: got %d, want %q: %.300s", name, got.Code, c.want, got.Body)
		}
	}
	options := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}, Raw: must(metav1.NewDeleteOptions(0).Marshal())}
	if got := s.send(t.Context(), "DELETE", secretsPath+"/s", runtime.ContentTypeProtobuf, "k8s\x00"+string(must(options.Marshal()))); got.Code != http.StatusOK {
		t.Errorf("a deletion got %d: %s", got.Code, got.Body)
	}
}

func TestAnAppIsWeighedByItsFieldsAndItsSecrets(t *testing.T) {
	const apps = "/apis/muster.dev/v1/namespaces/default/apps"
	s := newSite(t)
	app := func(name, value string, secrets int) string {
		return fmt.Sprintf(`{metadata: {name: %s}, spec: {cluster: shop, imagePullSecrets: [%s], containers: [{name: c, image: i, env: [{name: CSV, value: %q}]}]}}`,
			name, repeated(secrets, "{name: sN}"), value)
	}
	s.expect("POST", apps, app("csv", strings.Repeat("1,", 25_000), 0), http.StatusCreated)
	s.expect("POST", apps, app("most", "", 1000), http.StatusCreated)
	s.expect("POST", apps, app("more", "", 1001), http.StatusForbidden, "refers to Secrets 1001 times")
}

func TestTheLastAppliedAnnotationHoldsNoControlCharacters(t *testing.T) {
	s := newSite(t)
	secret := func(applied string) string {
		return `{"metadata": {"name": "s", "annotations": {"` + corev1.LastAppliedConfigAnnotation + `": "` + applied + `"}}}`
	}
	for _, applied := range []string{`\u001b[2J`, `\u007f`, `{\"a\":\"\u001b\"}`, `{\r}`} {
		s.expect("POST", secretsPath, secret(applied), http.StatusUnprocessableEntity, "holds the control character")
	}
	// This is how kubectl writes a Secret whose stringData has such characters.
	s.expect("POST", secretsPath, secret(`{\"stringData\":{\"k\":\"\\u001b\u007f\"}}\n`), http.StatusCreated, `\\u001b\\u007f`)
	s.expect("PATCH", secretsPath+"/s", secret(`{\"stringData\":{\"k\":\"\u009b\u202e\"}}\n`), http.StatusOK, `\\u009b\\u202e`)
}
