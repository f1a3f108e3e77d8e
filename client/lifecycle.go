package client

import (
	"context"
	"io"
	"net/http"

	"k8s.io/client-go/gentype"

	"github.com/muster/muster/api"
)

// Snapshots returns a namespace's Snapshots, or for lists and watches with "" those of all namespaces.
func (c *Client) Snapshots(namespace string) *gentype.ClientWithList[*api.Snapshot, *api.SnapshotList] {
	return gentype.NewClientWithList("snapshots", c.rest, c.parameters, namespace, empty[api.Snapshot], empty[api.SnapshotList])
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

// ReplaceHost asks for another host in this one's place in its cluster.
func (c *Client) ReplaceHost(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "hosts", name, "replacement").Do(ctx).Error()
}

// CancelReplacement takes back ReplaceHost, as long as no successor has been found.
func (c *Client) CancelReplacement(ctx context.Context, name string) error {
	return c.action(http.MethodDelete, "hosts", name, "replacement").Do(ctx).Error()
}
