package steward

import (
	"context"
	"errors"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// These annotations of the fence name the last steward that wrote a Service's status or an add-on, and its plan's Revision.
const (
	fenceSteward  = "muster.dev/steward"
	fenceRevision = "muster.dev/revision"
)

// takeOffice returns errSuperseded if another host has been made the steward since this plan was sent.
// A fence that cannot be read or written holds nothing up.
func (s *steward) takeOffice(ctx context.Context) error {
	configMaps, revision := s.client.CoreV1().ConfigMaps(metav1.NamespaceSystem), s.node.Steward.Revision
	if revision == 0 {
		return nil
	}
	err := retry.OnError(retry.DefaultRetry, isRace, func() error {
		own := map[string]string{fenceSteward: s.node.Self.Name, fenceRevision: strconv.FormatUint(revision, 10)}
		fence, err := configMaps.Get(ctx, fenceName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fenceName, Annotations: own}}, metav1.CreateOptions{FieldManager: fieldManager})
			return err
		} else if err != nil {
			return err
		}
		switch highest, _ := strconv.ParseUint(fence.Annotations[fenceRevision], 10, 64); {
		case highest < revision:
			fence.Annotations = merged(fence.Annotations, own)
			_, err = configMaps.Update(ctx, fence, metav1.UpdateOptions{FieldManager: fieldManager})
		case highest > revision && fence.Annotations[fenceSteward] != s.node.Self.Name:
			return errSuperseded
		}
		return err
	})
	if errors.Is(err, errSuperseded) {
		return err
	}
	return nil
}
