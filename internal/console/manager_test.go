package console

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

var kinds = map[string]string{
	"hosts": "Host", "clusters": "Cluster", "apps": "App", "pools": "Pool", "members": "Member", "events": "Event",
	"clustertemplates": "ClusterTemplate", "snapshots": "Snapshot", "siteconfigs": "SiteConfig", "tenants": "Tenant",
}

// mockManager serves whatever it is given, which a real manager would refuse or need 10,000 agents for. A nil list is forbidden.
type mockManager struct {
	*httptest.Server
	listed  map[string][]runtime.Object
	changes map[string]chan change
	stop    func()
	// caller is an administrator unless a test says otherwise.
	caller map[string]authenticationv1.ExtraValue
	// store is nil for a site whose store is not embedded.
	store    atomic.Pointer[[]client.StoreMember]
	backedUp time.Time
	// fault may answer a request in the manager's place, and says whether it did.
	fault atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

type change struct {
	Type   watch.EventType `json:"type"`
	Object runtime.Object  `json:"object"`
}

// expiry ends a watch.
func expiry() change {
	return change{watch.Error, &metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: 410, Reason: metav1.StatusReasonExpired,
	}}
}

func newMockManager(t testing.TB, listed map[string][]runtime.Object) *mockManager {
	m := &mockManager{listed: listed, backedUp: earlier.Time, changes: map[string]chan change{}}
	m.caller = map[string]authenticationv1.ExtraValue{api.ExtraRole: {string(api.RoleAdmin)}}
	m.store.Store(&[]client.StoreMember{})
	for _, member := range listed["members"] {
		m.store.Store(new(append(*m.store.Load(), client.StoreMember{Name: member.(*api.Member).Name, Votes: true, Healthy: true})))
	}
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

// as makes the caller a tenant or a viewer of the namespace default.
func (m *mockManager) as(role api.Role) *mockManager {
	m.caller = map[string]authenticationv1.ExtraValue{api.ExtraRole: {string(role)}, api.ExtraViews: {"default"}}
	if role == api.RoleTenant {
		m.caller[api.ExtraOwns] = []string{"default"}
	}
	return m
}

func (m *mockManager) send(resource string, kind watch.EventType, object runtime.Object) {
	object.GetObjectKind().SetGroupVersionKind(api.GroupVersion.WithKind(kinds[resource]))
	m.changes[resource] <- change{kind, object}
}

func (m *mockManager) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resource := path.Base(r.URL.Path)
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	encoder := json.NewEncoder(w)
	switch fault, store := m.fault.Load(), m.store.Load(); {
	case fault != nil && (*fault)(w, r):
		return
	case resource == "selfsubjectreviews":
		_ = encoder.Encode(authenticationv1.SelfSubjectReview{Status: authenticationv1.SelfSubjectReviewStatus{UserInfo: authenticationv1.UserInfo{Extra: m.caller}}})
		return
	case resource == "newest":
		_ = encoder.Encode(m.backedUp)
		return
	case resource == "namespaces":
		_ = encoder.Encode(corev1.NamespaceList{Items: []corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "default"}}}})
		return
	case r.URL.Path == api.ActionPrefix+"/members" && store == nil:
		w.WriteHeader(http.StatusConflict)
		return
	case r.URL.Path == api.ActionPrefix+"/members":
		_ = encoder.Encode(store)
		return
	}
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
