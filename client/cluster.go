package client

import (
	"context"
	"io"
	"net/http"

	"github.com/muster/muster/api"
)

// Plan says what each cluster would get, on what the earlier ones leave, or why it would wait. It claims nothing.
func (c *Client) Plan(ctx context.Context, clusters ...*api.Cluster) ([]api.Plan, error) {
	return post[[]api.Plan](ctx, c.action(http.MethodPost, "plan"), api.PlanRequest{Clusters: clusters})
}

// ClusterCredential has a tenant cluster's CA sign the caller's key as an administrator.
func (c *Client) ClusterCredential(ctx context.Context, namespace, name string, request api.CredentialRequest) (api.Credential, error) {
	return post[api.Credential](ctx, c.action(http.MethodPost, "namespaces", namespace, "clusters", name, "credential"), request)
}

// Kubeconfigs lists those that were issued for a cluster and have not expired.
func (c *Client) Kubeconfigs(ctx context.Context, namespace, name string) (api.Kubeconfigs, error) {
	return decode[api.Kubeconfigs](ctx, c.action(http.MethodGet, "namespaces", namespace, "clusters", name, "kubeconfigs"))
}

// RevokeKubeconfigs returns those that it picked. They are refused everywhere once Kubeconfigs lists no host as unconfirmed.
func (c *Client) RevokeKubeconfigs(ctx context.Context, namespace, name string, request api.RevokeRequest) (api.Kubeconfigs, error) {
	return post[api.Kubeconfigs](ctx, c.action(http.MethodPost, "namespaces", namespace, "clusters", name, "revoke"), request)
}

// RotateAuthority starts to replace a cluster's CAs, and returns what status.certificates.authority will say.
// The condition AuthorityRotated tells the rest.
func (c *Client) RotateAuthority(ctx context.Context, namespace, name string, request api.RotateRequest) (string, error) {
	return post[string](ctx, c.action(http.MethodPost, "namespaces", namespace, "clusters", name, "rotate"), request)
}

// ExportKeys returns a cluster's CAs and keys. Only an administrator may, and the cluster's events say who did.
func (c *Client) ExportKeys(ctx context.Context, namespace, name string) (api.ClusterKeys, error) {
	return decode[api.ClusterKeys](ctx, c.action(http.MethodPost, "namespaces", namespace, "clusters", name, "keys"))
}

// OrderSnapshot asks for a snapshot of a cluster's etcd. The Snapshot appears once it has been taken, unless a later order overtakes it.
func (c *Client) OrderSnapshot(ctx context.Context, namespace, cluster string) (api.SnapshotOrder, error) {
	return decode[api.SnapshotOrder](ctx, c.action(http.MethodPost, "namespaces", namespace, "clusters", cluster, "snapshot"))
}

// SnapshotFile reads a Snapshot's file, which is compressed with gzip.
func (c *Client) SnapshotFile(ctx context.Context, namespace, name string) (io.ReadCloser, error) {
	return c.action(http.MethodGet, "namespaces", namespace, "snapshots", name, "file").Stream(ctx)
}

// RestoreCluster gives up a cluster's etcd and has it rebuilt. The cluster's conditions say how far that is.
func (c *Client) RestoreCluster(ctx context.Context, namespace, cluster string, request api.RestoreRequest) error {
	_, err := post[struct{}](ctx, c.action(http.MethodPost, "namespaces", namespace, "clusters", cluster, "restore"), request)
	return err
}

// RestoreDeletedCluster makes a deleted cluster again, with its Apps and from a snapshot: the one named, or with "" its newest.
// With "" it changes nothing in a cluster that exists, and so may be repeated.
func (c *Client) RestoreDeletedCluster(ctx context.Context, namespace, cluster, snapshot string) (api.RestoreResult, error) {
	return post[api.RestoreResult](ctx, c.action(http.MethodPost, "namespaces", namespace, "clusters", cluster, "restore"), api.RestoreRequest{Snapshot: snapshot})
}
