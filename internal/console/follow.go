package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const retryAfter = time.Second

type listWatcher[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follower keeps one source of the site current. client-go's Reflector would hide what the page must say:
// that a kind is forbidden, or that what it shows has stopped being current.
type follower struct {
	site   *site
	source source
	list   func(context.Context) (runtime.Object, error)
	watch  func(ctx context.Context, from string) (watch.Interface, error)
	view   func(runtime.Object) (key string, view json.RawMessage, err error)

	// revision is where to watch from, or empty if it takes a list.
	revision string
	loaded   bool
}

func newFollower[List runtime.Object, Object metav1.Object, View any](
	site *site, source source, objects listWatcher[List], selection metav1.ListOptions, view func(Object) View,
) *follower {
	site.setState(source, sourceState{})
	return &follower{
		site: site, source: source,
		list: func(ctx context.Context) (runtime.Object, error) { return objects.List(ctx, selection) },
		watch: func(ctx context.Context, from string) (watch.Interface, error) {
			options := selection
			options.ResourceVersion, options.AllowWatchBookmarks = from, true
			return objects.Watch(ctx, options)
		},
		view: func(item runtime.Object) (string, json.RawMessage, error) {
			object, ok := item.(Object)
			if !ok {
				return "", nil, fmt.Errorf("the manager sent a %T among its %s", item, source.kind)
			}
			encoded, err := json.Marshal(view(object))
			return cache.MetaObjectToName(object).String(), encoded, err
		},
	}
}

func (f *follower) run(ctx context.Context) {
	var err error
	_ = wait.DelayFunc(func() time.Duration { return pauseAfter(err) }).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		switch err = f.follow(ctx); {
		case ctx.Err() != nil:
		case apierrors.IsForbidden(err):
			f.site.replace(f.source, nil)
			f.site.setState(f.source, sourceState{loaded: true, forbidden: true})
			return true, nil
		case apierrors.IsUnauthorized(err):
			// What the caller may no longer see leaves the page.
			f.site.replace(f.source, nil)
			f.site.setState(f.source, sourceState{trouble: troubleOf(err)})
		case err != nil && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err):
			f.site.setState(f.source, sourceState{loaded: f.loaded, trouble: troubleOf(err)})
		}
		if err != nil {
			f.revision = ""
		}
		return false, nil
	})
}

// follow returns nil when a watch ends, as each does after some time.
func (f *follower) follow(ctx context.Context) error {
	if f.revision == "" {
		if err := f.load(ctx); err != nil {
			return err
		}
	}
	watcher, err := f.watch(ctx, f.revision)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		key, view, err := f.view(event.Object)
		if err != nil {
			return err
		}
		f.revision = event.Object.(metav1.Object).GetResourceVersion()
		switch event.Type {
		case watch.Added, watch.Modified:
			f.site.put(entry{f.source, key}, view)
		case watch.Deleted:
			f.site.put(entry{f.source, key}, nil)
		}
	}
	return nil
}

func (f *follower) load(ctx context.Context) error {
	list, err := f.list(ctx)
	if err != nil {
		return err
	}
	views := map[string]json.RawMessage{}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		key, view, err := f.view(item)
		views[key] = view
		return err
	})
	if err != nil {
		return err
	}
	f.revision, f.loaded = list.(metav1.ListInterface).GetResourceVersion(), true
	f.site.replace(f.source, views)
	f.site.setState(f.source, sourceState{loaded: true})
	return nil
}

func troubleOf(err error) string {
	if apierrors.IsUnauthorized(err) {
		return "The manager no longer accepts your credentials. Renew them, and run `muster console` again."
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fmt.Sprintf("The manager does not answer: %v. Trying again.", err)
}

func pauseAfter(err error) time.Duration {
	if apierrors.IsUnauthorized(err) {
		return time.Minute
	}
	return retryAfter
}
