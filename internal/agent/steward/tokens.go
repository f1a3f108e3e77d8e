package steward

import (
	"cmp"
	"context"
	"crypto"
	"fmt"
	"slices"
	"time"

	jose "gopkg.in/go-jose/go-jose.v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// RenewTokens has new tokens put into the Secrets of type service-account-token whose own the cluster refuses, or is about to.
// Nothing in Kubernetes renews those, but the controller manager fills in one that is missing.
// It reports whether the cluster has pods, which may still hold old tokens of their own.
func RenewTokens(ctx context.Context, config *rest.Config, node *protocol.Node) (hasPods bool, err error) {
	config.QPS, config.Timeout, config.UserAgent = -1, time.Minute, "muster-steward"
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return false, err
	}
	if err := renewTokens(ctx, client, node); err != nil {
		return false, err
	}
	pods, err := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{Limit: 1, LabelSelector: "!" + labelRelay})
	return err == nil && len(pods.Items) > 0, err
}

func renewTokens(ctx context.Context, client kubernetes.Interface, node *protocol.Node) error {
	good, err := lastingKeys(node)
	if err != nil {
		return err
	}
	list := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.CoreV1().Secrets("").List(ctx, options)
	})
	var failure error
	err = list.EachListItem(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)}, func(item runtime.Object) error {
		secret := item.(*corev1.Secret)
		token := secret.Data[corev1.ServiceAccountTokenKey]
		if secret.Type != corev1.SecretTypeServiceAccountToken || len(token) == 0 || isSignedBy(token, good) || secret.Immutable != nil && *secret.Immutable {
			return nil
		}
		delete(secret.Data, corev1.ServiceAccountTokenKey)
		if _, err := client.CoreV1().Secrets(secret.Namespace).Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager}); err != nil && !apierrors.IsNotFound(err) && failure == nil {
			failure = fmt.Errorf("the old token stays in Secret %s, since %s", nameOf(secret),
				cmp.Or(writes.Obstacle(ctx, client, err), "its change "+withoutValues(err)+". Delete the Secret, and make it again"))
		}
		return nil
	})
	return cmp.Or(failure, err)
}

// lastingKeys returns those whose tokens may stay. Before a rotation orders the rewrite, that is all that the cluster accepts.
func lastingKeys(node *protocol.Node) ([]crypto.PublicKey, error) {
	signer, err := pki.ParseKey(node.ControlPlane.ServiceAccountKey)
	if err != nil {
		return nil, err
	}
	keys := []crypto.PublicKey{signer.Public()}
	if node.Steward.Orders.Rewrite != (protocol.Rewrite{}) {
		return keys, nil
	}
	for _, other := range node.ControlPlane.OtherTokenKeys {
		key, err := pki.ParsePublicKey(other)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func isSignedBy(token []byte, keys []crypto.PublicKey) bool {
	signed, err := jose.ParseSigned(string(token))
	return err == nil && slices.ContainsFunc(keys, func(key crypto.PublicKey) bool {
		_, err := signed.Verify(key)
		return err == nil
	})
}
