package tenant

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/internal/kubewatch"
)

// settle is the least time between two states, which bounds the work in a cluster that never rests.
const settle = 100 * time.Millisecond

// askEvery is the time between two questions for State.Stale.
const askEvery = 5 * time.Second

// Watcher says what is followed for one host.
type Watcher struct {
	Self string
	// Narrow is for a program that every node runs. It follows only the Services that have addresses of their own or guarded node ports,
	// and of the Nodes its own and those that are cordoned or excluded.
	Narrow bool
	// FollowsNodes has it follow those Nodes even while no Service has an address.
	FollowsNodes bool
	// Kubeconfig may list and watch Services, EndpointSlices and Nodes, and StateFile keeps what it last showed.
	Kubeconfig, StateFile string
}

// Follow returns the cluster as an earlier process last saw it, if one did, and then each state that the API shows until ctx ends.
func (w Watcher) Follow(ctx context.Context, log *slog.Logger) (*State, <-chan *State, error) {
	access, err := clientcmd.BuildConfigFromFlags("", w.Kubeconfig)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	access.QPS, access.UserAgent, access.ContentType = -1, "muster-gateway", runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(access)
	if err != nil {
		return nil, nil, err
	}
	saved, err := Load(w.StateFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("Services are forwarded only once the API answers", "cause", err)
	}
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if saved != nil {
		// A kubelet that has booted starts no pod without the API.
		if saved.Stale = true; saved.Boot != "" && saved.Boot != string(boot) {
			saved.forget(w.Self)
		}
	}
	states := make(chan *State)
	go w.watch(ctx, client, func(seen *State) {
		state := new(*seen)
		state.Boot = string(boot)
		select {
		case states <- state:
		case <-ctx.Done():
			return
		}
		if err := state.Save(w.StateFile); err != nil {
			log.Warn("the cluster's Services cannot be kept for a restart", "cause", err)
		}
	})
	return saved, states, nil
}

// watch calls changed with each new State until ctx ends. The first call comes once everything that it needs has been listed.
func (w Watcher) watch(ctx context.Context, client kubernetes.Interface, changed func(*State)) {
	awaitAccess(ctx, client)
	due := kubewatch.NewSignal()
	var running sync.WaitGroup
	defer running.Wait()
	start := func(informers ...cache.SharedIndexInformer) bool {
		for _, informer := range informers {
			kubewatch.OnChange(informer, due.Raise)
			running.Go(func() { informer.RunWithContext(ctx) })
		}
		return kubewatch.AwaitListed(ctx, informers...)
	}
	services := coreinformers.NewServiceInformer(client, metav1.NamespaceAll, 0, cache.Indexers{})
	endpoints := discoveryinformers.NewEndpointSliceInformer(client, metav1.NamespaceAll, 0, cache.Indexers{})
	var nodes []cache.SharedIndexInformer
	for _, narrow := range w.nodeSelectors() {
		nodes = append(nodes, coreinformers.NewFilteredNodeInformer(client, 0, cache.Indexers{}, func(options *metav1.ListOptions) {
			options.FieldSelector, options.LabelSelector = narrow.FieldSelector, narrow.LabelSelector
		}))
	}
	// Most clusters never have an address that a Narrow Watcher would need these for.
	startRest := sync.OnceValue(func() bool { return start(append(nodes, endpoints)...) })
	if !start(services) {
		return
	}
	var last *State
	var asks, stale atomic.Bool
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if now := asks.Load() && !answers(ctx, client); stale.Swap(now) != now {
				due.Raise()
			}
		}, askEvery)
	})
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		followed, needsRest := kubewatch.List[corev1.Service](services), true
		if w.Narrow {
			followed = slices.DeleteFunc(followed, func(service *corev1.Service) bool {
				sources, _ := SourcesOf(service)
				return OwnAddresses(service) == nil && sources == nil && !isOfApp(service)
			})
			needsRest = slices.ContainsFunc(followed, func(service *corev1.Service) bool { return OwnAddresses(service) != nil }) || w.FollowsNodes
		}
		if needsRest && !startRest() {
			return
		}
		var known []*corev1.Node
		for _, informer := range nodes {
			known = append(known, kubewatch.List[corev1.Node](informer)...)
		}
		state := digest(w.Self, followed, kubewatch.List[discoveryv1.EndpointSlice](endpoints), known)
		asks.Store(w.Narrow && state.isLocalTo(w.Self))
		if state.Stale = stale.Load(); !reflect.DeepEqual(state, last) {
			last = state
			changed(state)
		}
		select {
		case <-due:
		case <-ctx.Done():
		}
	}, settle)
}

func (w Watcher) nodeSelectors() []metav1.ListOptions {
	if !w.Narrow {
		return []metav1.ListOptions{{}}
	}
	return []metav1.ListOptions{{FieldSelector: "metadata.name=" + w.Self}, {FieldSelector: "spec.unschedulable=true"}, {LabelSelector: corev1.LabelNodeExcludeBalancers}}
}

// awaitAccess waits for the API and for the steward's role binding. An informer that failed first would back off for seconds.
func awaitAccess(ctx context.Context, client kubernetes.Interface) {
	pause := wait.Backoff{Duration: settle, Factor: 1.01, Cap: 2 * time.Second, Steps: math.MaxInt}
	_ = pause.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) { return answers(ctx, client), nil })
}

func answers(ctx context.Context, client kubernetes.Interface) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := client.CoreV1().Services(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{Limit: 1})
	return err == nil
}
