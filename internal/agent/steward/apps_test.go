package steward

import (
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

// order is an App named web that has a port and a Secret.
func order(uid string, serial int64, image string) protocol.App {
	return protocol.App{
		Name: "web", UID: uid, Serial: serial, Digest: image, Secrets: map[string]map[string][]byte{"db": {"password": []byte("hunter2")}},
		Spec: &api.AppSpec{Containers: []api.Container{{Name: "main", Image: image, Ports: []api.Port{{Port: 80}}}}},
	}
}

func removal(uid string, serial int64) protocol.App {
	return protocol.App{Name: "web", UID: uid, Serial: serial, Remove: true}
}

// follow carries out an order once, on fresh caches, and returns the number of steps that were due.
func follow(t *testing.T, client *fake.Clientset, app protocol.App) (int, error) {
	t.Helper()
	a := newAppWatch(client)
	for _, informer := range a.informers() {
		go informer.RunWithContext(t.Context())
	}
	if !kubewatch.AwaitListed(t.Context(), a.informers()...) {
		t.Fatal("the caches did not load")
	}
	writer := &appWriter{client: client, node: &protocol.Node{}}
	steps := writer.due(app, a.objectsOf(app.UID))
	return len(steps), writer.write(t.Context(), app, steps)
}

func mustFollow(t *testing.T, client *fake.Clientset, apps ...protocol.App) {
	t.Helper()
	for _, app := range apps {
		if _, err := follow(t, client, app); err != nil {
			t.Fatal(err)
		}
	}
}

// expectObjects compares the cluster's Deployments with their images, Services and Secrets.
func expectObjects(t *testing.T, client *fake.Clientset, want ...string) {
	t.Helper()
	deployments, err1 := client.AppsV1().Deployments("default").List(t.Context(), metav1.ListOptions{})
	services, err2 := client.CoreV1().Services("default").List(t.Context(), metav1.ListOptions{})
	secrets, err3 := client.CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
	if err := errors.Join(err1, err2, err3); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, deployment := range deployments.Items {
		got = append(got, deployment.Name+" runs "+deployment.Spec.Template.Spec.Containers[0].Image)
	}
	for _, service := range services.Items {
		got = append(got, "service "+service.Name)
	}
	for _, secret := range secrets.Items {
		got = append(got, "secret "+secret.Name)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the cluster has %q, want %q", got, want)
	}
}

func TestAnOrderThatIsMetOrHeldWritesNothing(t *testing.T) {
	client := fake.NewClientset()
	mustFollow(t, client, order("a", 1, "v1"))
	for _, app := range []protocol.App{order("a", 2, "v1"), {Name: "web", UID: "a", Serial: 3}} {
		if due, err := follow(t, client, app); due != 0 || err != nil {
			t.Errorf("%d steps were due, %v", due, err)
		}
	}
}

func TestATenantsObjectsAreNeitherTakenOverNorRemoved(t *testing.T) {
	own := deploymentFor(order("a", 1, "theirs"))
	own.Labels, own.Annotations = nil, nil
	copied := serviceFor(&protocol.Node{}, order("a", 1, "v1"))
	copied.Name = "copy"
	client := fake.NewClientset(own, copied)

	_, err := follow(t, client, order("a", 1, "v1"))
	if report := reportApp(&protocol.Node{}, order("a", 1, "v1"), appObjects{}, err); report.Reason != api.ReasonConflict {
		t.Errorf("the report is %+v", report)
	}
	expectObjects(t, client, "web runs theirs", "service copy")
	mustFollow(t, client, removal("a", 2))
	expectObjects(t, client, "web runs theirs", "service copy")
}

func TestAnOlderPlanUndoesNothing(t *testing.T) {
	client := fake.NewClientset()
	mustFollow(t, client, order("a", 1, "v1"), order("a", 2, "v2"))
	expectStale := func(app protocol.App, want ...string) {
		t.Helper()
		if _, err := follow(t, client, app); !errors.Is(err, errSuperseded) {
			t.Errorf("got %v", err)
		}
		expectObjects(t, client, want...)
	}
	expectStale(order("a", 1, "v1"), "web runs v2", "service web", "secret web.db")

	mustFollow(t, client, removal("a", 3))
	expectStale(order("a", 2, "v2"))

	t.Log("even without the serial, an order to remove spares a later App of the same name")
	mustFollow(t, client, order("b", 4, "v3"), removal("a", 4))
	expectObjects(t, client, "web runs v3", "service web", "secret web.db")
}

func TestOnlyPodsOfTheLatestSpecCountAndNoneIsQuoted(t *testing.T) {
	node, app := &protocol.Node{}, order("a", 1, "v2")
	crashing := func(of protocol.App) []*corev1.Pod {
		return []*corev1.Pod{{ObjectMeta: deploymentFor(of).Spec.Template.ObjectMeta, Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			RestartCount: 2, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: "bad password hunter2"}},
		}}}}}
	}
	for want, c := range map[string]struct {
		pods   []*corev1.Pod
		status appsv1.DeploymentStatus
	}{
		api.ReasonCrashLoop:   {pods: crashing(app)},
		api.ReasonProgressing: {pods: crashing(order("a", 1, "v1")), status: appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 1, AvailableReplicas: 1}},
		api.ReasonReady:       {status: appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}},
	} {
		live := appObjects{deployment: deploymentFor(app), service: serviceFor(node, app), pods: c.pods}
		live.deployment.Status = c.status
		if report := reportApp(node, app, live, nil); report.Reason != want || strings.Contains(report.Message, "hunter2") {
			t.Errorf("want %s, got %+v", want, report)
		}
	}
}
