// Package export reads what is deployed in a Kubernetes cluster, and writes it as manifests that a fresh cluster accepts.
package export

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
)

type object = *unstructured.Unstructured

// Application is what a tenant has deployed.
type Application struct {
	Objects []*unstructured.Unstructured
	// SecretsLeftOut counts the Secrets that were not asked for.
	SecretsLeftOut int
	// Unreachable are the API groups whose own servers did not answer. Their objects are missing.
	Unreachable []string
}

// Read lists every kind that can be created, and keeps what Kubernetes and Muster do not make by themselves.
func Read(ctx context.Context, config *rest.Config, withSecrets bool) (*Application, error) {
	kinds, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	application := &Application{}
	lists, err := kinds.ServerPreferredResources()
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for version := range partial.Groups {
			application.Unreachable = append(application.Unreachable, version.String())
		}
		slices.Sort(application.Unreachable)
	} else if err != nil {
		return nil, err
	}
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "create"}}, lists))
	if err != nil {
		return nil, err
	}

	found := make(chan []object, len(resources))
	listing, ctx := errgroup.WithContext(ctx)
	listing.SetLimit(8)
	for resource := range resources {
		if !slices.Contains(runningState, resource.GroupResource().String()) {
			listing.Go(func() error {
				objects, err := list(ctx, client, resource)
				found <- objects
				return err
			})
		}
	}
	if err := listing.Wait(); err != nil {
		return nil, err
	}
	close(found)
	var all []object
	for objects := range found {
		all = append(all, objects...)
	}
	application.take(all, withSecrets)
	return application, nil
}

func list(ctx context.Context, client dynamic.Interface, resource schema.GroupVersionResource) ([]object, error) {
	var objects []object
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.Resource(resource).List(ctx, options)
	}).EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		if !isGenerated(item.(object)) {
			objects = append(objects, item.(object))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
	}
	return objects, nil
}

func (a *Application) take(objects []object, withSecrets bool) {
	accounts := accountsInUse(objects)
	for _, o := range objects {
		switch {
		case isSystemAccount(o) && !accounts[o.GetNamespace()+"/"+o.GetName()]:
		case kindOf(o) == "Secret" && !withSecrets:
			a.SecretsLeftOut++
		default:
			clean(o)
			a.Objects = append(a.Objects, o)
		}
	}
}

// kindOf returns the kind with its group, such as Deployment.apps or Pod.
func kindOf(o object) string { return o.GroupVersionKind().GroupKind().String() }
