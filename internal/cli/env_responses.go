package cli

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/text"
)

// flattening makes each string in a manager's answer one line, before anything lays it out. By the time that text reaches
// the screen, a newline inside a field cannot be told from one between rows.
type flattening struct {
	next http.RoundTripper
	// objects is false if only errors are flattened.
	objects bool
}

func (f flattening) WrappedRoundTripper() http.RoundTripper { return f.next }

func (f flattening) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := f.next.RoundTrip(request)
	if err != nil || !f.objects && response.StatusCode < http.StatusBadRequest || !strings.HasPrefix(response.Header.Get("Content-Type"), runtime.ContentTypeJSON) {
		return response, err
	}
	values := json.NewDecoder(response.Body)
	values.UseNumber()
	response.Body, response.ContentLength = &flatBody{Closer: response.Body, values: values}, -1
	response.Header.Del("Content-Length")
	return response, nil
}

// flatBody reads one JSON value at a time, so it serves for a watch too.
type flatBody struct {
	io.Closer
	values *json.Decoder
	ready  bytes.Buffer
}

func (b *flatBody) Read(p []byte) (int, error) {
	if b.ready.Len() == 0 {
		var value any
		if err := b.values.Decode(&value); err != nil {
			return 0, err
		}
		if err := json.NewEncoder(&b.ready).Encode(flatten(value)); err != nil {
			return 0, err
		}
	}
	return b.ready.Read(p)
}

func flatten(value any) any {
	switch value := value.(type) {
	case string:
		return text.Line(value)
	case []any:
		for i, item := range value {
			value[i] = flatten(item)
		}
	case map[string]any:
		flat := make(map[string]any, len(value))
		for key, field := range value {
			flat[text.Line(key)] = flatten(field)
		}
		flattenToken(flat)
		return flat
	}
	return value
}

// flattenToken covers the one value of a Secret that kubectl's describer decodes and prints.
func flattenToken(object map[string]any) {
	data, _ := object["data"].(map[string]any)
	if encoded, ok := data[corev1.ServiceAccountTokenKey].(string); ok && object["type"] == string(corev1.SecretTypeServiceAccountToken) {
		token, _ := base64.StdEncoding.DecodeString(encoded)
		data[corev1.ServiceAccountTokenKey] = []byte(text.Line(string(token)))
	}
}
