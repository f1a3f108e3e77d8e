package progress

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

const retryEvery = 500 * time.Millisecond

// site follows the clusters, the Apps and the claimed hosts of the targets' namespaces.
type site struct {
	targets []Target
	changed chan struct{}
	stop    func()

	// mu covers the mirrors' contents.
	mu       sync.Mutex
	clusters map[string]*mirror[*api.Cluster]
	hosts    map[string]*mirror[*api.Host]
	apps     map[string]*mirror[*api.App]
}

// mirror is a list kept current. Unlike an informer it retries at a steady pace, and says when it is out of date.
type mirror[P metav1.Object] struct {
	// objects is nil until the first list has come.
	objects map[string]P
	trouble error
}

type source[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func watchSite(ctx context.Context, manager *client.Client, targets []Target) *site {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	s := &site{
		targets: targets, changed: make(chan struct{}, 1), stop: func() { cancel(); running.Wait() },
		clusters: map[string]*mirror[*api.Cluster]{}, hosts: map[string]*mirror[*api.Host]{}, apps: map[string]*mirror[*api.App]{},
	}
	for _, target := range targets {
		if target.IsApp && s.apps[target.Namespace] == nil {
			apps := &mirror[*api.App]{}
			s.apps[target.Namespace] = apps
			running.Go(func() { follow(ctx, s, apps, manager.Apps(target.Namespace), "") })
		}
		if target.IsApp || s.clusters[target.Namespace] != nil {
			continue
		}
		clusters, hosts := &mirror[*api.Cluster]{}, &mirror[*api.Host]{}
		s.clusters[target.Namespace], s.hosts[target.Namespace] = clusters, hosts
		running.Go(func() { follow(ctx, s, clusters, manager.Clusters(target.Namespace), "") })
		running.Go(func() { follow(ctx, s, hosts, manager.Hosts(), api.LabelNamespace+"="+target.Namespace) })
	}
	return s
}

func (s *site) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func follow[P metav1.Object, L runtime.Object](ctx context.Context, s *site, m *mirror[P], from source[L], selector string) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := listAndWatch(ctx, s, m, from, selector); ctx.Err() == nil && !apierrors.IsResourceExpired(err) {
			s.update(func() { m.trouble = err })
		}
	}, retryEvery)
}

func listAndWatch[P metav1.Object, L runtime.Object](ctx context.Context, s *site, m *mirror[P], from source[L], selector string) error {
	list, err := from.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return err
	}
	objects := map[string]P{}
	if err := meta.EachListItem(list, func(item runtime.Object) error {
		objects[item.(P).GetName()] = item.(P)
		return nil
	}); err != nil {
		return err
	}
	s.update(func() { m.objects, m.trouble = objects, nil })

	revision, err := meta.NewAccessor().ResourceVersion(list)
	if err != nil {
		return err
	}
	watcher, err := from.Watch(ctx, metav1.ListOptions{LabelSelector: selector, ResourceVersion: revision})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(P)
		switch {
		case !ok:
			return apierrors.FromObject(event.Object)
		case event.Type == watch.Deleted:
			s.update(func() { delete(objects, object.GetName()) })
		default:
			s.update(func() { objects[object.GetName()] = object })
		}
	}
	return nil
}

func (s *site) view() view {
	s.mu.Lock()
	defer s.mu.Unlock()
	hostsOf := map[types.NamespacedName][]*api.Host{}
	for namespace, hosts := range s.hosts {
		for _, host := range hosts.objects {
			cluster := types.NamespacedName{Namespace: namespace, Name: host.Labels[api.LabelCluster]}
			hostsOf[cluster] = append(hostsOf[cluster], host)
		}
	}
	var v view
	for _, target := range s.targets {
		if apps := s.apps[target.Namespace]; target.IsApp {
			v.rollouts = append(v.rollouts, rollout{Target: target, loaded: apps.objects != nil, app: apps.objects[target.Name]})
			v.trouble = cmp.Or(v.trouble, apps.trouble)
			continue
		}
		clusters, hosts := s.clusters[target.Namespace], s.hosts[target.Namespace]
		r := rollout{Target: target, loaded: clusters.objects != nil, cluster: clusters.objects[target.Name]}
		// A cluster that is Ready already would otherwise be shown, for the last time, without its hosts.
		if hosts.objects == nil && hosts.trouble == nil {
			r = rollout{Target: target}
		}
		r.hosts = hostsOf[types.NamespacedName{Namespace: target.Namespace, Name: target.Name}]
		slices.SortFunc(r.hosts, func(a, b *api.Host) int {
			// Shorter first, so that h9 comes before h10.
			return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), strings.Compare(a.Name, b.Name))
		})
		v.rollouts, v.trouble = append(v.rollouts, r), cmp.Or(v.trouble, clusters.trouble)
	}
	return v
}
