package steward

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	networkinginformers "k8s.io/client-go/informers/networking/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

const (
	appWriters = 8
	// appRest follows each App's writes. It grows when they keep failing, or when something in the cluster keeps undoing them.
	appRest = 2 * time.Second
	byApp   = "app"
)

// apps carries out the plan's orders about Apps. It writes in the background, so that no App holds up the steward's other work.
type apps struct {
	mu sync.Mutex
	// failures are by the App's UID.
	failures map[string]error
}

// appObjects are the objects that carry one App's UID.
type appObjects struct {
	deployment *appsv1.Deployment
	service    *corev1.Service
	secrets    []*corev1.Secret
	ingresses  []*networkingv1.Ingress
	pods       []*corev1.Pod
}

// appWatch keeps the Apps' objects in memory.
type appWatch struct {
	deployments, services, secrets, ingresses, pods cache.SharedIndexInformer
	changed                                         kubewatch.Signal
}

func newAppWatch(client kubernetes.Interface) *appWatch {
	marked := func(options *metav1.ListOptions) { options.LabelSelector = labelAppUID }
	index := func() cache.Indexers {
		return cache.Indexers{byApp: func(object any) ([]string, error) {
			return []string{object.(metav1.Object).GetLabels()[labelAppUID]}, nil
		}}
	}
	return &appWatch{
		deployments: appsinformers.NewFilteredDeploymentInformer(client, protocol.AppNamespace, 0, index(), marked),
		services:    coreinformers.NewFilteredServiceInformer(client, protocol.AppNamespace, 0, index(), marked),
		secrets:     coreinformers.NewFilteredSecretInformer(client, protocol.AppNamespace, 0, index(), marked),
		ingresses:   networkinginformers.NewFilteredIngressInformer(client, protocol.AppNamespace, 0, index(), marked),
		pods:        coreinformers.NewFilteredPodInformer(client, protocol.AppNamespace, 0, index(), marked),
		changed:     kubewatch.NewSignal(),
	}
}

func (w *appWatch) informers() []cache.SharedIndexInformer {
	return []cache.SharedIndexInformer{w.deployments, w.services, w.secrets, w.ingresses, w.pods}
}

// keepApps writes whatever differs from the plan, until ctx ends. It fails only if a writer panics.
func (s *steward) keepApps(ctx context.Context) error {
	if len(s.node.Steward.Apps) == 0 || !kubewatch.AwaitListed(ctx, s.ofApps().informers()...) {
		return nil
	}
	a, watch := &s.apps, s.ofApps()
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(appWriters)
	writer := &appWriter{client: s.client, node: s.node}
	// busy has the UID of each App that is being written, or that rests after that.
	var busy sync.Map
	rounds := map[string]appRounds{}
	for ctx.Err() == nil {
		for _, app := range s.node.Steward.Apps {
			if _, is := busy.Load(app.UID); is {
				continue
			}
			live := watch.objectsOf(app.UID)
			steps := writer.due(app, live)
			if len(steps) == 0 {
				a.note(s, app.UID, nil)
				continue
			}
			busy.Store(app.UID, true)
			round := rounds[app.UID].next(s.scaled(appRest), a.hasFailed(app.UID))
			rounds[app.UID] = round
			writers.Go(func() error {
				return supervisor.Guard(func() error {
					err := writer.write(ctx, app, steps)
					if err == nil && round.undone > writes.RoundsOfAFight {
						err = undoneError{live}
					}
					a.note(s, app.UID, err)
					time.AfterFunc(round.rest, func() {
						busy.Delete(app.UID)
						watch.changed.Raise()
					})
					return nil
				})
			})
		}
		select {
		case <-watch.changed:
		case <-ctx.Done():
		}
	}
	return writers.Wait()
}

// appRounds counts the times in a row that an App's objects had to be written.
type appRounds struct {
	all, undone int
	last        time.Time
	rest        time.Duration
}

func (r appRounds) next(rest time.Duration, failed bool) appRounds {
	if !failed && time.Since(r.last) > r.rest+writes.Holds {
		r = appRounds{}
	}
	if r.all++; failed {
		r.undone = 0
	}
	r.undone++
	r.last, r.rest = time.Now(), min(rest<<min(max(r.all-writes.RoundsOfAFight, 0), 8), writes.LongestPause)
	return r
}

// undoneError means that an App's objects do not stay as they are written.
type undoneError struct{ live appObjects }

func (e undoneError) Error() string {
	var object metav1.Object
	if e.live.deployment != nil {
		object = e.live.deployment
	}
	return "writing its Deployment, Service and Secrets does not last: " +
		writes.Undone(object, "Stop that controller or webhook. An autoscaler cannot scale an App")
}

func (a *apps) hasFailed(uid string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, undone := errors.AsType[undoneError](a.failures[uid])
	return a.failures[uid] != nil && !undone
}

func (a *apps) note(s *steward, uid string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.failures == nil {
		a.failures = map[string]error{}
	}
	if err != nil || a.failures[uid] != nil {
		a.failures[uid] = err
		s.changed.Raise()
	}
}

// pass reports the Apps. What is wrong with one is in its report, and is no failure of the cluster.
func (a *apps) pass(ctx context.Context, s *steward) ([]protocol.AppReport, error) {
	if len(s.node.Steward.Apps) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if !kubewatch.AwaitListed(ctx, s.ofApps().informers()...) {
		return nil, errors.New("the objects of the cluster's Apps cannot be listed")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	var reports []protocol.AppReport
	for _, app := range s.node.Steward.Apps {
		reports = append(reports, reportApp(s.node, app, s.ofApps().objectsOf(app.UID), a.failures[app.UID]))
	}
	return reports, nil
}

func (w *appWatch) objectsOf(uid string) appObjects {
	objects := appObjects{secrets: indexed[*corev1.Secret](w.secrets, uid), ingresses: indexed[*networkingv1.Ingress](w.ingresses, uid), pods: indexed[*corev1.Pod](w.pods, uid)}
	for _, deployment := range indexed[*appsv1.Deployment](w.deployments, uid) {
		objects.deployment = deployment
	}
	for _, service := range indexed[*corev1.Service](w.services, uid) {
		objects.service = service
	}
	return objects
}

func indexed[P metav1.Object](informer cache.SharedIndexInformer, uid string) []P {
	all, _ := informer.GetIndexer().ByIndex(byApp, uid) // The index exists.
	var objects []P
	for _, object := range all {
		if _, isPod := object.(*corev1.Pod); isPod || isMadeFor(object.(P), uid) {
			objects = append(objects, object.(P))
		}
	}
	return objects
}
