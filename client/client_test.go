package client_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/client"
)

func answering(t *testing.T, code int, body string) *client.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = w.Write([]byte(body))
	}))
	t.Cleanup(server.Close)
	manager, err := client.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return manager
}

func TestAnActionsRefusalKeepsItsKindAndMessage(t *testing.T) {
	refusal := `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Conflict", "code": 409, "message": "h1 still answers"}`
	if err := answering(t, http.StatusConflict, refusal).ForgetHost(t.Context(), "h1"); !apierrors.IsConflict(err) || err.Error() != "h1 still answers" {
		t.Errorf("got %v", err)
	}
}

func TestHasFileTellsAbsenceFromFailure(t *testing.T) {
	for _, code := range []int{http.StatusOK, http.StatusNotFound, http.StatusServiceUnavailable} {
		has, err := answering(t, code, "").HasFile(t.Context(), "sha256:"+strings.Repeat("a", 64))
		if has != (code == http.StatusOK) || (err != nil) != (code == http.StatusServiceUnavailable) {
			t.Errorf("%d gave %t, %v", code, has, err)
		}
	}
}
