package apiserver_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func repeated(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(format, "N", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

// Without their checks most of these requests would not return before the test's timeout.
func TestRequestsThatCostMoreThanTheirSizeAreRefused(t *testing.T) {
	s := newSite(t)
	const (
		shop, secrets = clustersPath + "/shop", "/api/v1/namespaces/default/secrets"
		plain, yaml   = "application/json", "application/yaml"
		merge, patch  = "application/merge-patch+json", "application/json-patch+json"
		endless       = `"1e-99999999"`
	)
	minimum := func(fields string) string {
		return `{"apiVersion":"muster.dev/v1","kind":"Cluster","metadata":{"name":"shop"},"spec":{"controlPlane":{"count":1,"minimum":{` + fields + `}}}}`
	}
	s.expect("POST", clustersPath, minimum(`"memory":"1Gi"`), http.StatusCreated)
	for name, c := range map[string]struct{ method, path, contentType, body, want string }{
		"a dry run":       {"POST", clustersPath + "?dryRun=All", plain, minimum(`"memory":` + endless), "minimum.memory"},
		"an overflow":     {"POST", clustersPath, plain, minimum(`"memory":"1e19"`), "at most 8Pi"},
		"one in millis":   {"POST", clustersPath, yaml, minimum(`"cpu":"10P"`), "at most 8Pi"},
		"a number":        {"PUT", shop, plain, minimum(`"memory":1e-99999999`), "out of range"},
		"many digits":     {"PUT", shop, plain, minimum(`"memory":"` + strings.Repeat("9", 2<<20) + `"`), "out of range"},
		"a repeated key":  {"PUT", shop, plain, minimum(`"memory":` + endless + `,"memory":"1"`), "out of range"},
		"a merge patch":   {"PATCH", shop, merge, minimum(`"memory":` + endless), "out of range"},
		"a strategic one": {"PATCH", shop, "application/strategic-merge-patch+json", `{"spec":{"controlPlane":{"kubelet":{"kubeReserved":{"$x":` + endless + `}}}}}`, "out of range"},
		"an apply":        {"PATCH", shop + "?fieldManager=t", "application/apply-patch+yaml", minimum(`"memory":` + endless), "out of range"},
		"a JSON patch":    {"PATCH", shop, patch, `[{"op":"add","OP":"test","path":"/spec/controlPlane/minimum/memory","value":` + endless + `}]`, "out of range"},
		"a copy": {"PATCH", shop, patch,
			`[{"op":"add","path":"/spec/version","value":` + endless + `},{"op":"copy","from":"/spec/version","path":"/spec/controlPlane/minimum/memory"}]`, "another type"},
		"a threshold":       {"PATCH", shop, merge, `{"spec":{"controlPlane":{"kubelet":{"evictionHard":{"memory.available":` + endless + `}}}}}`, "must be a quantity"},
		"another kind":      {"POST", secrets, plain, minimum(`"memory":` + endless), "does not take"},
		"one in a deletion": {"DELETE", shop, plain, minimum(`"memory":` + endless), "does not take"},
		"bad keys":          {"POST", secrets, plain, `{"metadata":{"name":"s"},"data":{` + repeated(4000, `"bad key N":""`) + `}}`, "3900 more faults"},
		"bad labels":        {"PATCH", shop, merge, `{"metadata":{"labels":{` + repeated(4000, `"bad key N":""`) + `}}}`, "3900 more faults"},
		"finalizers":        {"PATCH", shop, merge, `{"metadata":{"finalizers":[` + repeated(200, `"a.example/fN"`) + `]}}`, "at most 100"},
		"a long list":       {"PATCH", shop, merge, `{"spec":{"workers":[` + repeated(900_000, `{}`) + `]}}`, "at most 2000 items"},
		"many values":       {"POST", secrets, plain, `{"data":{` + repeated(60_000, `"kN":""`) + `}}`, "at most 50000 values"},
		"many in YAML":      {"POST", secrets, yaml, `data: [` + repeated(900_000, `a`) + `]`, "too many lines and items"},
		"aliases":           {"POST", secrets, yaml, "type: &a " + strings.Repeat("x", 1<<20) + "\ndata: [" + repeated(90, "*a") + "]", "aliases stand for more"},
	} {
		request := httptest.NewRequestWithContext(t.Context(), c.method, c.path, strings.NewReader(c.body))
		request.Header.Set("Authorization", "Bearer "+adminToken)
		request.Header.Set("Content-Type", c.contentType)
		response := httptest.NewRecorder()
		s.handler.ServeHTTP(response, request)
		if answer := response.Body.String(); response.Code/100 != 4 || !strings.Contains(answer, c.want) || len(answer) > 128<<10 {
			t.Errorf("%s: got %d and %d bytes, want %q: %.300s", name, response.Code, len(answer), c.want, answer)
		}
	}
	// Text that only looks like a quantity is text.
	s.expect("PATCH", shop, `{"metadata":{"labels":{"commit":"12e45678"}}}`, http.StatusOK)
}
