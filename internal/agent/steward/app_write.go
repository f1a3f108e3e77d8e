package steward

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/protocol"
)

// fenceName is the ConfigMap, in kube-system, with the highest serial that a steward has written under.
const fenceName = "muster-apps"

var errSuperseded = errors.New("a steward with a later plan is at work")

// takenError means that an object of a name that an App needs is somebody else's.
type takenError struct{ kind, name string }

func (e takenError) Error() string {
	return fmt.Sprintf("the cluster has a %s %q in namespace %s that this App did not make. Delete that with kubectl, or give the App another name",
		e.kind, e.name, protocol.AppNamespace)
}

type appWriter struct {
	client kubernetes.Interface
	node   *protocol.Node
}

type appStep func(context.Context) error

// due returns the writes that would make an App's objects match its order. The Deployment comes after all that it needs.
func (w *appWriter) due(app protocol.App, live appObjects) []appStep {
	deployments, services := w.client.AppsV1().Deployments(protocol.AppNamespace), w.client.CoreV1().Services(protocol.AppNamespace)
	secrets := w.client.CoreV1().Secrets(protocol.AppNamespace)
	var steps []appStep
	remove := func(kind string, from deleter, object metav1.Object) {
		if object.GetDeletionTimestamp() == nil {
			steps = append(steps, func(ctx context.Context) error { return removeObject(ctx, kind, from, object) })
		}
	}
	if app.Remove {
		if live.service != nil {
			remove("Service", services, live.service)
		}
		if live.deployment != nil {
			remove("Deployment", deployments, live.deployment)
		}
		for _, secret := range live.secrets {
			remove("Secret", secrets, secret)
		}
	}
	if app.Spec == nil {
		return append(w.ingressSteps(app, live.ingresses), steps...)
	}

	unused := slices.Clone(live.secrets)
	for _, secret := range secretsFor(app) {
		if i := slices.IndexFunc(unused, func(s *corev1.Secret) bool { return s.Name == secret.Name }); i >= 0 {
			old := unused[i]
			unused = slices.Delete(unused, i, i+1)
			if old.Type != secret.Type {
				remove("Secret", secrets, old)
			} else if equality.Semantic.DeepEqual(old.Data, secret.Data) {
				continue
			}
		}
		steps = append(steps, put("Secret", secrets, secret, func(old *corev1.Secret) { old.Data = secret.Data }))
	}
	switch service := serviceFor(w.node, app); {
	case service == nil && live.service != nil:
		remove("Service", services, live.service)
	case service != nil && !serviceMatches(live.service, service):
		steps = append(steps, put("Service", services, service, func(old *corev1.Service) {
			old.Spec.Type, old.Spec.Selector, old.Spec.Ports = service.Spec.Type, service.Spec.Selector, service.Spec.Ports
		}))
	}
	// An Ingress would lead to somebody else's Service of that name, so these follow the App's own.
	steps = append(steps, w.ingressSteps(app, live.ingresses)...)
	deployment := deploymentFor(app)
	if !deploymentMatches(live.deployment, deployment) {
		// A Service of the App's name would lead nowhere while the Deployment is somebody else's.
		steps = slices.Insert(steps, 0, func(ctx context.Context) error {
			if old, err := deployments.Get(ctx, app.Name, metav1.GetOptions{}); err == nil && !isMadeFor(old, app.UID) {
				return takenError{"Deployment", app.Name}
			}
			return nil
		})
		deployment.Annotations[writtenAs] = "1"
		return append(steps, put("Deployment", deployments, deployment, func(old *appsv1.Deployment) {
			deployment.Annotations[writtenAs] = strconv.FormatInt(old.Generation+1, 10)
			// Dropping the mark of `kubectl rollout restart` would restart the pods once more.
			annotations := merged(old.Spec.Template.Annotations, deployment.Spec.Template.Annotations)
			old.Spec = deployment.Spec
			old.Spec.Template.Annotations = annotations
		}))
	}
	// Until the rollout ends, older pods may need older Secrets.
	if isRolledOut(live.deployment) {
		for _, secret := range unused {
			remove("Secret", secrets, secret)
		}
	}
	return steps
}

func deploymentMatches(live, wanted *appsv1.Deployment) bool {
	return live != nil && live.Annotations[appDigest] == wanted.Annotations[appDigest] &&
		(live.Annotations[writtenAs] == strconv.FormatInt(live.Generation, 10) || equality.Semantic.DeepDerivative(wanted.Spec, live.Spec))
}

func serviceMatches(live, wanted *corev1.Service) bool {
	return live != nil && live.Spec.Type == wanted.Spec.Type && maps.Equal(live.Spec.Selector, wanted.Spec.Selector) &&
		slices.EqualFunc(live.Spec.Ports, wanted.Spec.Ports, func(a, b corev1.ServicePort) bool {
			a.NodePort = 0
			return a == b
		})
}

func (w *appWriter) write(ctx context.Context, app protocol.App, steps []appStep) error {
	ctx, cancel := context.WithTimeout(ctx, writes.Timeout)
	defer cancel()
	err := w.fence(ctx, app.Serial)
	if err != nil && !errors.Is(err, errSuperseded) {
		err = refusal("ConfigMap", "kube-system/"+fenceName, err)
	}
	for i := 0; i < len(steps) && err == nil; i++ {
		err = steps[i](ctx)
	}
	if refused, is := errors.AsType[refusedError](err); is {
		if obstacle := writes.Obstacle(ctx, w.client, refused.cause); obstacle != "" && refused.kind == "Secret" {
			return writes.Advised(fmt.Sprintf("writing its copy of a Secret, %q, fails: %s", refused.name, obstacle))
		} else if obstacle != "" {
			return writes.Explain(ctx, w.client, "writing its "+refused.kind+" "+refused.name, refused.cause)
		}
	}
	return err
}

// fence keeps a steward that is cut off from its manager from undoing its successor's work.
func (w *appWriter) fence(ctx context.Context, serial int64) error {
	configMaps := w.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	data := map[string]string{"serial": strconv.FormatInt(serial, 10)}
	return retry.OnError(retry.DefaultRetry, isRace, func() error {
		fence, err := configMaps.Get(ctx, fenceName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fenceName}, Data: data}, metav1.CreateOptions{FieldManager: fieldManager})
			return err
		} else if err != nil {
			return err
		}
		switch highest, _ := strconv.ParseInt(fence.Data["serial"], 10, 64); {
		case highest > serial:
			return errSuperseded
		case highest < serial:
			fence.Data = data
			_, err = configMaps.Update(ctx, fence, metav1.UpdateOptions{FieldManager: fieldManager})
		}
		return err
	})
}

func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

type deleter interface {
	Delete(context.Context, string, metav1.DeleteOptions) error
}

type putter[P metav1.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (P, error)
	Create(context.Context, P, metav1.CreateOptions) (P, error)
	Update(context.Context, P, metav1.UpdateOptions) (P, error)
}

// put creates an object, or changes the one that the same App made. Server-side apply would take over anybody's.
func put[P metav1.Object](kind string, in putter[P], wanted P, change func(old P)) appStep {
	return func(ctx context.Context) error {
		return refusal(kind, wanted.GetName(), retry.OnError(retry.DefaultRetry, isRace, func() error {
			old, err := in.Get(ctx, wanted.GetName(), metav1.GetOptions{})
			switch {
			case apierrors.IsNotFound(err):
				_, err = in.Create(ctx, wanted, metav1.CreateOptions{FieldManager: fieldManager})
			case err != nil:
			case !isMadeFor(old, wanted.GetLabels()[labelAppUID]):
				err = takenError{kind, wanted.GetName()}
			case writes.IsHeld(old):
				err = writes.Finalizers(kind, old)
			default:
				change(old)
				old.SetAnnotations(merged(old.GetAnnotations(), wanted.GetAnnotations()))
				_, err = in.Update(ctx, old, metav1.UpdateOptions{FieldManager: fieldManager})
			}
			return err
		}))
	}
}

func removeObject(ctx context.Context, kind string, from deleter, object metav1.Object) error {
	options := metav1.NewPreconditionDeleteOptions(string(object.GetUID()))
	options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	if err := from.Delete(ctx, object.GetName(), *options); !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return refusal(kind, object.GetName(), err)
	}
	return nil
}

// refusedError is what the API has said to a write. What it says about a Secret may quote it, so that is left out.
type refusedError struct {
	kind, name string
	cause      error
}

func (e refusedError) Error() string {
	if e.kind == "Secret" {
		return fmt.Sprintf("its copy of a Secret, %q, %s", e.name, withoutValues(e.cause))
	}
	return fmt.Sprintf("its %s: %v", e.kind, e.cause)
}

// refusal names the object.
func refusal(kind, name string, err error) error {
	_, taken := errors.AsType[takenError](err)
	if _, advised := errors.AsType[writes.Advised](err); err == nil || taken || advised || isRace(err) {
		return err
	}
	return refusedError{kind, name, err}
}

func merged(older, newer map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, older)
	maps.Copy(all, newer)
	return all
}

// dropRestoredFence removes a fence that a snapshot of another cluster may have brought.
func (s *steward) dropRestoredFence(found *findings) {
	if !s.node.Steward.Orders.Restored || s.fenceDropped.Load() {
		return
	}
	found.failed(s.writes.Do(writes.Write{Kind: "ConfigMap", What: "deleting ConfigMap kube-system/" + fenceName, Do: func(ctx context.Context) error {
		if err := s.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Delete(ctx, fenceName, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		s.fenceDropped.Store(true)
		return nil
	}}))
}
