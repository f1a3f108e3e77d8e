package console

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

var kinds = map[string]string{"hosts": "Host", "clusters": "Cluster", "apps": "App", "pools": "Pool", "members": "Member", "events": "Event"}

// mockManager serves whatever it is given, which a real manager would refuse or need 10,000 agents for. A nil list is forbidden.
type mockManager struct {
	*httptest.Server
	listed  map[string][]runtime.Object
	changes map[string]chan change
	stop    func()
}

type change struct {
	Type   watch.EventType `json:"type"`
	Object runtime.Object  `json:"object"`
}

func newMockManager(t testing.TB, listed map[string][]runtime.Object) *mockManager {
	m := &mockManager{listed: listed, changes: map[string]chan change{}}
	for resource := range kinds {
		m.changes[resource] = make(chan change, 1000)
	}
	m.Server = httptest.NewServer(m)
	m.stop = sync.OnceFunc(func() {
		_ = m.Config.Close()
		m.Close()
	})
	t.Cleanup(m.stop)
	return m
}

func (m *mockManager) client(t testing.TB) *client.Client {
	manager, err := client.New(&rest.Config{Host: m.URL, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}})
	if err != nil {
		t.Fatal(err)
	}
	return manager
}

func (m *mockManager) send(resource string, kind watch.EventType, object runtime.Object) {
	object.GetObjectKind().SetGroupVersionKind(api.GroupVersion.WithKind(kinds[resource]))
	m.changes[resource] <- change{kind, object}
}

func (m *mockManager) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resource := path.Base(r.URL.Path)
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	encoder := json.NewEncoder(w)
	if items, named := m.listed[resource]; named && items == nil {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	if !r.URL.Query().Has("watch") {
		_ = encoder.Encode(struct {
			Metadata metav1.ListMeta  `json:"metadata"`
			Items    []runtime.Object `json:"items"`
		}{metav1.ListMeta{ResourceVersion: "1"}, m.listed[resource]})
		return
	}
	for http.NewResponseController(w).Flush() == nil {
		select {
		case next := <-m.changes[resource]:
			_ = encoder.Encode(next)
		case <-r.Context().Done():
			return
		}
	}
}
