package app_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
)

type site struct{ *managertest.Site }

// apply gives an App of the cluster shop one container, with these further fields.
func (s site) apply(name, container string) {
	s.T.Helper()
	body, err := yaml.YAMLToJSON(fmt.Appendf(nil,
		`{apiVersion: muster.dev/v1, kind: App, metadata: {name: %s}, spec: {cluster: shop, containers: [{name: main, image: busybox, %s}]}}`, name, container))
	s.Must(err)
	_, err = s.Apps("default").Patch(s.T.Context(), name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: "test"})
	s.Must(err)
}

// await waits for a reason, and for the endpoints if any are given, as scope:port in their order.
func (s site) await(name, reason string, endpoints ...string) (app *api.App, message string) {
	s.T.Helper()
	s.Eventually(name+" is "+reason, func() (err error) {
		if app, err = s.Apps("default").Get(s.T.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		var listed []string
		for _, endpoint := range app.Status.Endpoints {
			listed = append(listed, fmt.Sprintf("%s:%d", endpoint.Scope, endpoint.Port))
		}
		c := meta.FindStatusCondition(app.Status.Conditions, api.AppReady)
		if c == nil || c.Reason != reason || c.ObservedGeneration != app.Generation || (endpoints != nil && strings.Join(listed, " ") != strings.Join(endpoints, " ")) {
			return fmt.Errorf("its status is %+v", app.Status)
		}
		message = c.Message
		return nil
	})
	return app, message
}

func (s site) awaitGone(name string) {
	s.T.Helper()
	s.Eventually(name+" is gone", func() error {
		if app, err := s.Apps("default").Get(s.T.Context(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(fmt.Errorf("it is %+v", app), err)
		}
		return nil
	})
}

// bmc returns the address of a server that knows no Redfish.
func (s site) bmc() string {
	server := httptest.NewServer(http.NotFoundHandler())
	s.T.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func (s site) delete(name string) {
	s.T.Helper()
	s.Must(s.Apps("default").Delete(s.T.Context(), name, metav1.DeleteOptions{}))
	s.awaitGone(name)
}

func TestPortsAndEndpointsFollowEveryChange(t *testing.T) {
	s := site{managertest.NewSite(t)}
	s.AddHosts(4)
	s.apply("web", `ports: [{port: 80, scope: public}, {port: 81, scope: pod}]`)
	if _, message := s.await("web", api.ReasonWaitingForCluster); !strings.Contains(message, `no cluster "shop"`) {
		t.Errorf("the message is %q", message)
	}
	s.CreateCluster("shop", 1, 1)
	s.await("web", api.ReasonReady, "pod:80 cluster:80 site:80 public:80", "pod:81")

	t.Log("two new ports get two numbers, and the API's is not to be had")
	s.apply("blog", `ports: [{port: 80, scope: site}, {port: 6443, scope: site}, {port: 80, protocol: UDP, scope: site}]`)
	blog, _ := s.await("blog", api.ReasonReady, "pod:80 cluster:80 site:1025", "pod:6443 cluster:6443 site:1026", "pod:80 cluster:80 site:80")

	t.Log("deleting a neighbour touches nothing")
	s.delete("web")
	s.AwaitReason("shop", api.ReasonReady)
	if after, _ := s.await("blog", api.ReasonReady); after.ResourceVersion != blog.ResourceVersion {
		t.Errorf("blog was %+v and is %+v", blog.Status, after.Status)
	}

	t.Log("a change of scope counts, and a number stays through it and through a restart of the manager")
	s.StopManager()
	s.StartManager()
	s.apply("blog", `ports: [{port: 80, scope: public}, {port: 6443}]`)
	s.await("blog", api.ReasonReady, "pod:80 cluster:80 site:1025 public:1025", "pod:6443 cluster:6443")
	s.apply("next", `ports: [{port: 80, scope: site}, {port: 22, scope: site}]`)
	s.await("next", api.ReasonReady, "pod:80 cluster:80 site:80", "pod:22 cluster:22 site:1026")

	t.Log("endpoints follow the gateways")
	s.PatchSpec("shop", `{"gateways": {"count": 2}}`)
	cluster, _ := s.AwaitReason("shop", api.ReasonReady)
	next, _ := s.await("next", api.ReasonReady, "pod:80 cluster:80 site:80 site:80", "pod:22 cluster:22 site:1026 site:1026")
	if got := next.Status.Endpoints[3].Address; got != cluster.Status.Addresses[1] {
		t.Errorf("%s is not the second of %v", got, cluster.Status.Addresses)
	}

	t.Log("a range that grows over a published port is a conflict, and moves nothing")
	s.PatchSpec("shop", `{"gateways": {"ports": [{"from": 1026}]}}`)
	s.await("next", api.ReasonConflict, "pod:80 cluster:80 site:80 site:80", "pod:22 cluster:22 site:1026 site:1026")
	s.await("blog", api.ReasonReady)
	s.CheckStore(4)
}

func TestAMissingSecretHoldsUpOnlyItsApp(t *testing.T) {
	s := site{managertest.NewSite(t)}
	s.AddHosts(1)
	s.CreateCluster("shop", 1, 0)
	s.apply("needy", `env: [{name: A, valueFrom: {secretKeyRef: {name: db, key: password}}}]`)
	s.apply("plain", `args: [a]`)
	s.await("plain", api.ReasonReady)
	s.AwaitReason("shop", api.ReasonReady)
	if _, message := s.await("needy", api.ReasonSecretMissing); !strings.Contains(message, `Secret "db"`) {
		t.Errorf("the message is %q", message)
	}
	_, err := s.Secrets("default").Create(t.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "db"}, StringData: map[string]string{"password": "hunter2"}}, metav1.CreateOptions{})
	s.Must(err)
	s.await("needy", api.ReasonReady)

	t.Log("a BMC's password is not to be had")
	_, err = s.Hosts().Create(t.Context(), &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "h9"}, Spec: api.HostSpec{
		BMC: &api.BMC{Address: "redfish+http://" + s.bmc(), Credentials: api.SecretRef{Namespace: "default", Name: "db"}},
	}}, metav1.CreateOptions{})
	s.Must(err)
	s.await("needy", api.ReasonSecretMissing)
}

func TestDeletionWaitsOnNoDeadHost(t *testing.T) {
	s := site{managertest.NewSite(t)}
	host := s.AddHosts(1)["h1"]
	s.CreateCluster("shop", 1, 0)
	for _, name := range []string{"one", "two"} {
		s.apply(name, `ports: [{port: 80, scope: public}]`)
		s.await(name, api.ReasonReady)
	}
	_, err := s.Apps("default").Create(t.Context(), &api.App{
		ObjectMeta: metav1.ObjectMeta{Name: "early"}, Spec: api.AppSpec{Cluster: "other", Containers: []api.Container{{Name: "main", Image: "busybox"}}},
	}, metav1.CreateOptions{})
	s.Must(err)

	host.Kill()
	s.await("two", api.ReasonHostSilent, "pod:80 cluster:80 site:1025 public:1025")
	s.delete("one")
	s.DeleteCluster("shop")
	s.awaitGone("two")
	s.await("early", api.ReasonWaitingForCluster)
}
