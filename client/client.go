// Package client is a typed client for a Muster manager.
package client

import (
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
)

// Client reaches one site's managers. It is safe for concurrent use.
type Client struct {
	rest       *rest.RESTClient
	core       *corev1client.CoreV1Client
	parameters runtime.ParameterCodec
}

// FromKubeconfig returns a client for the current context of a kubeconfig file.
func FromKubeconfig(path string) (*Client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", path)
	if err != nil {
		return nil, fmt.Errorf("reading kubeconfig %s: %w", path, err)
	}
	return New(config)
}

// New returns a client. Unless config sets a rate, requests are not throttled on the client's side.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := api.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	if config.QPS == 0 {
		config.QPS = -1
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return eraseCarrier{next} })
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	config.GroupVersion = &api.GroupVersion
	config.APIPath = "/apis"
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	restClient, err := rest.RESTClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &Client{rest: restClient, core: core, parameters: runtime.NewParameterCodec(scheme)}, nil
}

// Hosts returns the site's Hosts.
func (c *Client) Hosts() *gentype.ClientWithList[*api.Host, *api.HostList] {
	return gentype.NewClientWithList("hosts", c.rest, c.parameters, "", empty[api.Host], empty[api.HostList])
}

// Images returns the site's Images.
func (c *Client) Images() *gentype.ClientWithList[*api.Image, *api.ImageList] {
	return gentype.NewClientWithList("images", c.rest, c.parameters, "", empty[api.Image], empty[api.ImageList])
}

// Releases returns the site's Releases.
func (c *Client) Releases() *gentype.ClientWithList[*api.Release, *api.ReleaseList] {
	return gentype.NewClientWithList("releases", c.rest, c.parameters, "", empty[api.Release], empty[api.ReleaseList])
}

// Pools returns the site's Pools.
func (c *Client) Pools() *gentype.ClientWithList[*api.Pool, *api.PoolList] {
	return gentype.NewClientWithList("pools", c.rest, c.parameters, "", empty[api.Pool], empty[api.PoolList])
}

// Clusters returns a namespace's Clusters, or for lists and watches with "" those of all namespaces.
func (c *Client) Clusters(namespace string) *gentype.ClientWithList[*api.Cluster, *api.ClusterList] {
	return gentype.NewClientWithList("clusters", c.rest, c.parameters, namespace, empty[api.Cluster], empty[api.ClusterList])
}

// ClusterTemplates returns the site's ClusterTemplates.
func (c *Client) ClusterTemplates() *gentype.ClientWithList[*api.ClusterTemplate, *api.ClusterTemplateList] {
	return gentype.NewClientWithList("clustertemplates", c.rest, c.parameters, "", empty[api.ClusterTemplate], empty[api.ClusterTemplateList])
}

// Apps returns a namespace's Apps, or for lists and watches with "" those of all namespaces.
func (c *Client) Apps(namespace string) *gentype.ClientWithList[*api.App, *api.AppList] {
	return gentype.NewClientWithList("apps", c.rest, c.parameters, namespace, empty[api.App], empty[api.AppList])
}

// Snapshots returns a namespace's Snapshots, or for lists and watches with "" those of all namespaces.
func (c *Client) Snapshots(namespace string) *gentype.ClientWithList[*api.Snapshot, *api.SnapshotList] {
	return gentype.NewClientWithList("snapshots", c.rest, c.parameters, namespace, empty[api.Snapshot], empty[api.SnapshotList])
}

// SiteConfigs returns the site's defaults for clusters.
func (c *Client) SiteConfigs() *gentype.ClientWithList[*api.SiteConfig, *api.SiteConfigList] {
	return gentype.NewClientWithList("siteconfigs", c.rest, c.parameters, "", empty[api.SiteConfig], empty[api.SiteConfigList])
}

// Tenants returns the site's Tenants.
func (c *Client) Tenants() *gentype.ClientWithList[*api.Tenant, *api.TenantList] {
	return gentype.NewClientWithList("tenants", c.rest, c.parameters, "", empty[api.Tenant], empty[api.TenantList])
}

// Members returns the site's managers.
func (c *Client) Members() *gentype.ClientWithList[*api.Member, *api.MemberList] {
	return gentype.NewClientWithList("members", c.rest, c.parameters, "", empty[api.Member], empty[api.MemberList])
}

// Secrets returns a namespace's Secrets.
func (c *Client) Secrets(namespace string) corev1client.SecretInterface {
	return c.core.Secrets(namespace)
}

// Events returns a namespace's Events. Those about site resources are in "default".
func (c *Client) Events(namespace string) corev1client.EventInterface {
	return c.core.Events(namespace)
}

func empty[T any]() *T { return new(T) }
