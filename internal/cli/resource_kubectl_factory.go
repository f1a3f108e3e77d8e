package cli

import (
	"net/http"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/openapi3"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/kube-openapi/pkg/spec3"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	"k8s.io/kubectl/pkg/validation"

	"github.com/muster/muster/api"
)

// factory is what kubectl's commands get their clients from.
type factory struct {
	cmdutil.Factory
	// heedsOrder is whether the last answer had api.OrderHeader.
	heedsOrder *atomic.Bool
}

func newFactory(env *environment) factory {
	getter := &managerGetter{env: env}
	getter.discover = sync.OnceValues(func() (discovery.CachedDiscoveryInterface, error) {
		config, err := getter.ToRESTConfig()
		if err != nil {
			return nil, err
		}
		direct, err := discovery.NewDiscoveryClientForConfig(config)
		return memory.NewMemCacheClient(direct), err
	})
	return factory{cmdutil.NewFactory(getter), &getter.heedsOrder}
}

// Validator leaves validation to the manager. kubectl's own would parse the OpenAPI document for each object, only to do the same.
func (factory) Validator(string) (validation.Schema, error) { return validation.NullSchema{}, nil }

// managerGetter keeps discovery in memory, where kubectl's would write under ~/.kube.
type managerGetter struct {
	env        *environment
	discover   func() (discovery.CachedDiscoveryInterface, error)
	heedsOrder atomic.Bool
}

func (g *managerGetter) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return g.env.kube.ToRawKubeConfigLoader()
}

func (g *managerGetter) ToRESTConfig() (*rest.Config, error) {
	config, err := g.env.restConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return orderNoter{next, &g.heedsOrder} })
	config.WarningHandler = rest.NewWarningWriter(g.env.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	return config, nil
}

type orderNoter struct {
	http.RoundTripper
	heeded *atomic.Bool
}

func (n orderNoter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := n.RoundTripper.RoundTrip(request)
	n.heeded.Store(err == nil && response.Header.Get(api.OrderHeader) != "")
	return response, err
}

func (g *managerGetter) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return g.discover()
}

func (g *managerGetter) ToRESTMapper() (meta.RESTMapper, error) {
	client, err := g.discover()
	if err != nil {
		return nil, err
	}
	return restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(client), client, nil), nil
}

// parsedOnce saves apply from parsing an OpenAPI document again for each object of its input.
type parsedOnce struct {
	openapi3.Root
	mu    sync.Mutex
	specs map[schema.GroupVersion]*spec3.OpenAPI
}

func newParsedOnce(root openapi3.Root) *parsedOnce {
	return &parsedOnce{Root: root, specs: map[schema.GroupVersion]*spec3.OpenAPI{}}
}

func (p *parsedOnce) GVSpec(version schema.GroupVersion) (*spec3.OpenAPI, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if spec := p.specs[version]; spec != nil {
		return spec, nil
	}
	spec, err := p.Root.GVSpec(version)
	if err == nil {
		p.specs[version] = spec
	}
	return spec, err
}
