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

const (
	retryAfter = time.Second
	// listTimeout only ends a list that hangs. The page has stopped saying that it is live long before.
	listTimeout = 2 * time.Minute
	watchLife   = 10 * time.Minute
)

type listWatcher[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follower keeps one source of the site current. client-go's Reflector would hide what the page must say:
// that a kind is forbidden, or that what it shows has stopped being current.
type follower struct {
	source      source
	list        func(context.Context) (views map[string]json.RawMessage, revision string, err error)
	relistAfter time.Duration
	// These are nil for a source that can only be listed.
	watch func(ctx context.Context, from string) (watch.Interface, error)
	view  func(runtime.Object) (key string, view json.RawMessage, err error)
}

func newFollower[List runtime.Object, Object metav1.Object, View any](
	source source, objects listWatcher[List], selection metav1.ListOptions, view func(Object) View,
) *follower {
	f := &follower{source: source, relistAfter: watchLife}
	f.view = func(item runtime.Object) (string, json.RawMessage, error) {
		object, ok := item.(Object)
		if !ok {
			return "", nil, fmt.Errorf("the manager sent a %T among its %s", item, source.kind)
		}
		encoded, err := json.Marshal(view(object))
		return cache.MetaObjectToName(object).String(), encoded, err
	}
	f.list = func(ctx context.Context) (map[string]json.RawMessage, string, error) {
		list, err := objects.List(ctx, selection)
		if err != nil {
			return nil, "", err
		}
		views := map[string]json.RawMessage{}
		err = meta.EachListItem(list, func(item runtime.Object) error {
			key, view, err := f.view(item)
			views[key] = view
			return err
		})
		return views, runtime.Object(list).(metav1.ListInterface).GetResourceVersion(), err
	}
	f.watch = func(ctx context.Context, from string) (watch.Interface, error) {
		options := selection
		options.ResourceVersion = from
		return objects.Watch(ctx, options)
	}
	return f
}

func (f *follower) run(ctx context.Context, site *site) {
	var err error
	_ = wait.DelayFunc(func() time.Duration { return pauseAfter(err) }).Until(ctx, true, false, func(ctx context.Context) (bool, error) {
		switch err = f.follow(ctx, site); {
		case ctx.Err() != nil:
		// The last two are from a manager that has no such kind until it is upgraded, and one whose store has no members to list.
		case apierrors.IsForbidden(err), apierrors.IsNotFound(err), apierrors.IsConflict(err):
			site.replace(f.source, nil)
			site.setState(f.source, sourceState{loaded: true, forbidden: true})
			return !apierrors.IsNotFound(err), nil
		case err != nil && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err):
			site.fail(f.source, err)
		}
		return false, nil
	})
}

// follow lists, and then watches until it is time to list again. No watch is resumed, since client-go hands out an empty one
// where it cannot reach the manager: only a list shows that a source is current.
func (f *follower) follow(ctx context.Context, site *site) error {
	listing, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	views, revision, err := f.list(listing)
	if err != nil {
		return err
	}
	site.replace(f.source, views)
	site.setState(f.source, sourceState{loaded: true, asOf: wallClock()})

	ctx, cancel = context.WithTimeout(ctx, f.relistAfter)
	defer cancel()
	var watcher watch.Interface
	if f.watch != nil {
		if watcher, err = f.watch(ctx, revision); err != nil {
			return err
		}
		defer watcher.Stop()
	}
	site.setState(f.source, sourceState{loaded: true})
	defer func() { site.setState(f.source, sourceState{loaded: true, asOf: wallClock()}) }()
	if watcher == nil {
		<-ctx.Done()
		return nil
	}
	for event := range watcher.ResultChan() {
		if ctx.Err() != nil {
			break
		} else if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		key, view, err := f.view(event.Object)
		if err != nil {
			return err
		}
		switch event.Type {
		case watch.Added, watch.Modified:
			site.put(entry{f.source, key}, view)
		case watch.Deleted:
			site.put(entry{f.source, key}, nil)
		}
	}
	return nil
}

func troubleOf(err error) string {
	if apierrors.IsUnauthorized(err) {
		return "The manager no longer accepts your credentials. Renew them, and run `muster console` again."
	}
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return fmt.Sprintf("The manager answers, but cannot say how the site stands: %v. Trying again.", refusal)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fmt.Sprintf("The manager does not answer: %v. Trying again.", err)
}

func pauseAfter(err error) time.Duration {
	if apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err) {
		return time.Minute
	}
	return retryAfter
}
