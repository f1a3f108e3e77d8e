package writes

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// The API tells of these only in words. Names are matched strictly, since they go into commands.
var (
	silentWebhook  = regexp.MustCompile(`^Internal error occurred: failed calling webhook "([a-z0-9.-]+)"`)
	denyingWebhook = regexp.MustCompile(`^admission webhook "([a-z0-9.-]+)" denied the request:? ?(.*)`)
	denyingPolicy  = regexp.MustCompile(`(ValidatingAdmissionPolicy|policy) '([a-z0-9.-]+)' with binding '([a-z0-9.-]+)' denied request: (.*)`)
	spentQuota     = regexp.MustCompile(`is forbidden: (?:exceeded|failed) quota: ([a-z0-9.-]+)`)
)

// obstacle is an object of the tenant's that is in a write's way.
type obstacle struct {
	// A webhook's kind and name are those of its configuration, and have to be looked up.
	webhook, kind, name string
	does, says, remedy  string
}

func obstacleIn(err error) *obstacle {
	const exempt = "Have it let the group system:masters through"
	status, refused := errors.AsType[*apierrors.StatusError](err)
	if !refused {
		return nil
	}
	message := status.Error()
	if m := silentWebhook.FindStringSubmatch(message); m != nil {
		return &obstacle{webhook: m[1], does: fmt.Sprintf("the webhook %s does not answer", m[1]), remedy: "Mend its server"}
	}
	if m := denyingWebhook.FindStringSubmatch(message); m != nil {
		return &obstacle{webhook: m[1], does: fmt.Sprintf("the webhook %s refuses it", m[1]), says: m[2], remedy: exempt}
	}
	if m := denyingPolicy.FindStringSubmatch(message); m != nil {
		kind := "validatingadmissionpolicybinding"
		if m[1] == "policy" {
			kind = "mutatingadmissionpolicybinding"
		}
		return &obstacle{kind: kind, name: m[3], does: fmt.Sprintf("the admission policy %s refuses it", m[2]), says: m[4], remedy: exempt}
	}
	if m := spentQuota.FindStringSubmatch(message); m != nil {
		return &obstacle{does: fmt.Sprintf("the ResourceQuota %s of its namespace refuses it", m[1]), remedy: "Raise that quota"}
	}
	return nil
}

func (o *obstacle) advice(ctx context.Context, client kubernetes.Interface) string {
	if o.webhook != "" {
		o.findConfiguration(ctx, client)
	}
	if o.name == "" {
		return o.remedy
	}
	return fmt.Sprintf("%s, or run `kubectl delete %s %s`", o.remedy, o.kind, o.name)
}

func (o *obstacle) findConfiguration(ctx context.Context, client kubernetes.Interface) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// Many writes may fail for one webhook, so the lists come from the API server's cache.
	cached := metav1.ListOptions{ResourceVersion: "0"}
	if all, err := client.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, cached); err == nil {
		for _, c := range all.Items {
			if slices.ContainsFunc(c.Webhooks, func(w admissionv1.MutatingWebhook) bool { return w.Name == o.webhook }) {
				o.kind, o.name = "mutatingwebhookconfiguration", c.Name
				return
			}
		}
	}
	if all, err := client.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(ctx, cached); err == nil {
		for _, c := range all.Items {
			if slices.ContainsFunc(c.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == o.webhook }) {
				o.kind, o.name = "validatingwebhookconfiguration", c.Name
				return
			}
		}
	}
}

// Explain says why a write has failed and, if a webhook, a policy or a quota is the cause, how to get past that.
func Explain(ctx context.Context, client kubernetes.Interface, what string, err error) error {
	o := obstacleIn(err)
	switch {
	case o == nil && (errors.Is(err, context.DeadlineExceeded) || apierrors.IsTimeout(err)):
		return fmt.Errorf("%s takes too long. Look for a slow webhook with `kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations`", what)
	case o == nil:
		return fmt.Errorf("%s fails: %w", what, err)
	case o.says != "":
		o.does += fmt.Sprintf(" (%.100q)", o.says)
	}
	return Advised(fmt.Sprintf("%s fails: %s. %s", what, o.does, o.advice(ctx, client)))
}

// Obstacle is Explain for an object whose content is secret: it repeats nothing that a webhook or a policy has said.
// It returns "" if none of those, and no quota, is the cause.
func Obstacle(ctx context.Context, client kubernetes.Interface, err error) string {
	o := obstacleIn(err)
	if o == nil {
		return ""
	}
	return o.does + ". " + o.advice(ctx, client)
}

// Finalizers says what keeps a deleted object, and how to let it go.
func Finalizers(kind string, object metav1.Object) Advised {
	name, argument := object.GetName(), object.GetName()
	if namespace := object.GetNamespace(); namespace != "" {
		name, argument = namespace+"/"+name, name+" -n "+namespace
	}
	return Advised(fmt.Sprintf("%s %s is deleted, and waits for the finalizer %.100s. Mend its controller, or run `kubectl patch %s %s --type merge -p '{\"metadata\":{\"finalizers\":null}}'`",
		kind, name, strings.Join(object.GetFinalizers(), ", "), strings.ToLower(kind), argument))
}

// IsHeld reports whether an object is deleted, and stays for a finalizer.
func IsHeld(object metav1.Object) bool {
	return object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) > 0
}
