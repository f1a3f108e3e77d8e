// Package apiserver serves Muster's resources with k8s.io/apiserver, so that kubectl and client-go work as they are.
// resources.go lists the kinds.
package apiserver

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	openapinamer "k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/compatibility"
	clientrest "k8s.io/client-go/rest"
	basecompatibility "k8s.io/component-base/compatibility"
	"k8s.io/klog/v2"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/apiserver/openapi"
	"github.com/muster/muster/internal/manager/apiserver/storage"
	"github.com/muster/muster/internal/manager/store"
)

// Config is what the API is served from. Every field but Steps is needed.
type Config struct {
	Store         *store.Store
	Authenticator authenticator.Request
	Authorizer    authorizer.Authorizer
	// Address is the host and port that discovery names.
	Address string
	// HasFile reports whether this manager holds a release file. It is never called inside a transaction.
	HasFile func(digest string) bool
	// Steps is laid over the Hosts.
	Steps storage.Display
}

// The libraries log the errors that they send to clients, and those can quote a Secret. Panics still reach the http.Server.
var silenceKlog = sync.OnceFunc(func() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) })

var plurals = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	for _, kind := range resources(Config{}) {
		names[kind.groupResource().Resource] = true
	}
	return names
})

// Serves reports whether a plural, such as "hosts", names a served kind.
func Serves(plural string) bool { return plurals()[plural] }

// New returns the handler for /api, /apis, /openapi and /version. It starts nothing; a watch ends with its request.
func New(config Config) (http.Handler, error) {
	if config.Store == nil || config.Authenticator == nil || config.Authorizer == nil || config.HasFile == nil {
		return nil, errors.New("the API server needs a store, an authenticator, an authorizer and the release files")
	}
	if _, _, err := net.SplitHostPort(config.Address); err != nil {
		return nil, fmt.Errorf("the API's address: %w", err)
	}
	silenceKlog()
	kinds := resources(config)
	scheme, err := newScheme(kinds)
	if err != nil {
		return nil, err
	}
	models, err := openapi.New(scheme, api.TypeSources)
	if err != nil {
		return nil, err
	}
	codecs := serializer.NewCodecFactory(scheme, serializer.WithStreamingCollectionEncodingToJSON(), serializer.WithStreamingCollectionEncodingToProtobuf())

	var generic *server.GenericAPIServer
	served := map[string]map[string]rest.Storage{}
	settings := genericConfig(config, codecs, models)
	// Building the OpenAPI documents takes longer than all the rest, so it waits for their first reader.
	publishOpenAPI := sync.OnceFunc(func() { generic.PrepareRun() })
	settings.BuildHandlerChainFunc = func(routes http.Handler, c *server.Config) http.Handler {
		routes = bodyReader{next: routes, scheme: scheme, served: served, maxBytes: c.MaxRequestBodyBytes}
		return server.DefaultBuildHandlerChain(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/openapi/") {
				publishOpenAPI()
			}
			routes.ServeHTTP(w, collectUnknownFields(r))
		}), c)
	}
	if generic, err = settings.Complete(nil).New("muster", server.NewEmptyDelegate()); err != nil {
		return nil, err
	}

	for _, group := range groupsOf(kinds) {
		served[group] = map[string]rest.Storage{}
	}
	for _, kind := range kinds {
		name := kind.groupResource()
		served[name.Group][name.Resource] = kind.serve(scheme, codecs, config.Store, admission.Rules())
	}
	served[api.Group]["apps/scale"] = appScale{served[api.Group]["apps"].(*endpoint)}
	for _, group := range groupsOf(kinds) {
		info := server.NewDefaultAPIGroupInfo(group, scheme, metav1.ParameterCodec, codecs)
		if group == api.Group || group == definitions().groupResource().Group {
			info.NegotiatedSerializer = withoutProtobuf{info.NegotiatedSerializer}
		}
		if info.VersionedResourcesStorageMap["v1"] = served[group]; group == corev1.GroupName {
			err = generic.InstallLegacyAPIGroup(server.DefaultLegacyAPIPrefix, &info)
		} else {
			err = generic.InstallAPIGroup(&info)
		}
		if err != nil {
			return nil, err
		}
	}
	return generic.Handler, nil
}

func genericConfig(config Config, codecs serializer.CodecFactory, models *openapi.Models) *server.Config {
	c := server.NewConfig(codecs)
	c.ExternalAddress = config.Address
	c.Authentication.Authenticator = config.Authenticator
	c.Authorization.Authorizer = config.Authorizer
	c.LoopbackClientConfig = &clientrest.Config{}
	c.EffectiveVersion = libraryVersion{compatibility.DefaultBuildEffectiveVersion()}
	c.EnableIndex, c.EnableProfiling, c.EnableMetrics = false, false, false

	c.OpenAPIConfig = server.DefaultOpenAPIConfig(models.Definitions, openapinamer.NewDefinitionNamer())
	c.OpenAPIConfig.GetDefinitionName, c.OpenAPIConfig.Info.Title = models.Name, "Muster"
	c.OpenAPIV3Config = server.DefaultOpenAPIV3Config(models.Definitions, openapinamer.NewDefinitionNamer())
	c.OpenAPIV3Config.GetDefinitionName, c.OpenAPIV3Config.Info.Title = models.Name, "Muster"
	// These were made with the default names. Without them, the builder makes its own.
	c.OpenAPIV3Config.Definitions = nil
	return c
}

// libraryVersion makes /version name the Kubernetes release whose API machinery this is, in a form that kubectl can parse.
type libraryVersion struct {
	basecompatibility.EffectiveVersion
}

func (v libraryVersion) Info() *version.Info {
	info := v.EffectiveVersion.Info()
	info.GitVersion, info.GitCommit = fmt.Sprintf("v%s.%s.0+muster", info.Major, info.Minor), ""
	return info
}
