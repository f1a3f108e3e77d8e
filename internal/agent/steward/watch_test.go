package steward

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"

	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

// probedClient is a fake cluster whose /readyz and discovery are a server's.
type probedClient struct {
	*fake.Clientset
	discovery discovery.DiscoveryInterfaces
}

func (c probedClient) Discovery() discovery.DiscoveryInterfaces { return c.discovery }

// watchedCluster is a steward and its cluster, which counts what is asked of it.
type watchedCluster struct {
	*Steward
	t                           *testing.T
	down                        atomic.Bool
	refused, listings, applying atomic.Int32
}

func newWatchedCluster(t *testing.T) *watchedCluster {
	c := &watchedCluster{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case c.down.Load():
			c.refused.Add(1)
			w.WriteHeader(http.StatusInternalServerError)
		case r.URL.Path == "/api":
			_, _ = io.WriteString(w, `{"kind": "APIVersions", "versions": ["v1"]}`)
		case r.URL.Path == "/api/v1":
			_, _ = io.WriteString(w, `{"groupVersion": "v1", "resources": [{"name": "namespaces", "kind": "Namespace"}]}`)
		case r.Method == http.MethodPatch:
			c.applying.Add(1)
			_, _ = io.Copy(w, r.Body)
		case strings.HasPrefix(r.URL.Path, "/api/v1/namespaces/ns-"):
			w.WriteHeader(http.StatusNotFound)
		default:
			_, _ = io.WriteString(w, "{}")
		}
	}))
	t.Cleanup(server.Close)
	client := fake.NewClientset(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "default"}})
	for _, role := range []string{"cluster-admin", "system:kubelet-api-admin", "system:kube-controller-manager", "system:kube-scheduler", "system:volume-scheduler", "system:node-proxier"} {
		must(client.RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: role}}, metav1.CreateOptions{}))
	}
	client.PrependReactor("list", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
		c.listings.Add(1)
		return false, nil, nil
	})
	config := &rest.Config{Host: server.URL, QPS: -1}
	c.Steward = &Steward{config: config, client: probedClient{client, discovery.NewDiscoveryClientForConfigOrDie(config)}}
	t.Cleanup(c.Close)
	return c
}

// follow carries out a plan until it is settled.
func (c *watchedCluster) follow(work protocol.Steward, meanwhile func()) {
	var settled atomic.Bool
	defer testenv.Background(func(ctx context.Context) {
		if err := c.Follow(ctx, &protocol.Node{Steward: &work}, nil, func(seen protocol.ClusterReport) { settled.Store(seen.Settled) }); err != nil {
			c.t.Error(err)
		}
	})()
	meanwhile()
	testenv.Until(c.t, "the plan is settled", settled.Load)
}

func TestWatchesOutlastPlansButNoOutageOrRestore(t *testing.T) {
	c := newWatchedCluster(t)
	c.follow(protocol.Steward{}, func() {})
	if c.follow(protocol.Steward{}, func() {}); c.listings.Load() != 1 {
		t.Errorf("the Nodes were listed %d times for two plans", c.listings.Load())
	}
	c.down.Store(true)
	c.follow(protocol.Steward{}, func() {
		testenv.Until(t, "the API has been away", func() bool { return c.refused.Load() > 0 })
		c.down.Store(false)
	})
	if c.listings.Load() != 2 {
		t.Errorf("with an outage, the Nodes were listed %d times", c.listings.Load())
	}
	if c.follow(protocol.Steward{Orders: protocol.Orders{Restored: true}}, func() {}); c.listings.Load() != 3 {
		t.Errorf("with a restore, the Nodes were listed %d times", c.listings.Load())
	}
}

func TestManifestsAreAppliedAgainFromTheFirstThatChanged(t *testing.T) {
	c := newWatchedCluster(t)
	for _, step := range []struct {
		namespaces string
		applied    int32
	}{{"a b", 2}, {"a b", 0}, {"a b c", 1}, {"a x c", 2}, {"a", 0}, {"a x", 1}} {
		var work protocol.Steward
		for name := range strings.FieldsSeq(step.namespaces) {
			work.Manifests = append(work.Manifests, protocol.Manifest{YAML: []byte("apiVersion: v1\nkind: Namespace\nmetadata: {name: ns-" + name + "}")})
		}
		c.follow(work, func() {})
		if got := c.applying.Swap(0); got != step.applied {
			t.Errorf("for %q it applied %d manifests, not %d", step.namespaces, got, step.applied)
		}
	}
}
