package client_test

import (
	"net/http"
	"testing"
)

func TestANameNeverLeadsToAnotherRoute(t *testing.T) {
	manager := answering(t, http.StatusOK, `""`)
	for _, name := range []string{"", ".", "..", "../../h2/forget", "a/b", "a%2Fb"} {
		if _, err := manager.HostLogs(t.Context(), "h1", name, 1); err == nil {
			t.Errorf("%q was sent", name)
		}
	}
	if _, err := manager.HostLogs(t.Context(), "h1.example", "etcd", 1); err != nil {
		t.Error(err)
	}
}
