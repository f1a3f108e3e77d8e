package client

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VisibleNamespaces returns the namespaces to list in, so as to see all that the caller may: a tenant's own, or for an
// administrator only metav1.NamespaceAll. A tenant's namespace that holds nothing is left out.
func (c *Client) VisibleNamespaces(ctx context.Context) ([]string, error) {
	_, err := c.Clusters(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: 1})
	if err == nil {
		return []string{metav1.NamespaceAll}, nil
	} else if !apierrors.IsForbidden(err) {
		return nil, err
	}
	return c.NamespaceNames(ctx)
}

// NamespaceNames lists the namespaces that the caller may see.
func (c *Client) NamespaceNames(ctx context.Context) ([]string, error) {
	list, err := c.core.Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return names, nil
}
