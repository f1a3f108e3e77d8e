package steward

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"

	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

// probedClient is a fake cluster whose /readyz is a server's.
type probedClient struct {
	*fake.Clientset
	discovery discovery.DiscoveryInterface
}

func (c probedClient) Discovery() discovery.DiscoveryInterface { return c.discovery }

func TestWatchesOutlastPlansButNoOutage(t *testing.T) {
	var down atomic.Bool
	var refused, listings atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			refused.Add(1)
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	client := fake.NewClientset(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "default"}})
	client.PrependReactor("list", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
		listings.Add(1)
		return false, nil, nil
	})
	s := &Steward{client: probedClient{client, discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})}}
	defer s.Close()
	follow := func(digest string, meanwhile func()) {
		var reported atomic.Bool
		defer testenv.Background(func(ctx context.Context) {
			node := &protocol.Node{Digest: digest, Steward: &protocol.Steward{}}
			if err := s.Follow(ctx, node, func(seen protocol.ClusterReport) { reported.Store(seen.Plan == digest && seen.Serving) }); err != nil {
				t.Error(err)
			}
		})()
		meanwhile()
		testenv.Until(t, "plan "+digest+" is reported on", reported.Load)
	}
	follow("1", func() {})
	if follow("2", func() {}); listings.Load() != 1 {
		t.Errorf("the Nodes were listed %d times for two plans", listings.Load())
	}
	down.Store(true)
	follow("3", func() {
		testenv.Until(t, "the API has been away", func() bool { return refused.Load() > 0 })
		down.Store(false)
	})
	if listings.Load() != 2 {
		t.Errorf("with an outage, the Nodes were listed %d times", listings.Load())
	}
}
