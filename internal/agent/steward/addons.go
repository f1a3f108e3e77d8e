package steward

import (
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"text/template"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/pause"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

// An add-on is a program of the Release that runs as pods of the pause image, with the host's copy of its file mounted.
// So it has only the rights of its ServiceAccount, and needs no registry.
const (
	// labelAddOn is on all of an add-on's objects. No object without it is removed.
	labelAddOn = "muster.dev/add-on"
	// addOnInterval is the time between two looks at an add-on that is well, or has been unwell for long.
	addOnInterval = 15 * time.Second
)

//go:embed addons/*.yaml
var addOnFiles embed.FS

var addOnTemplates = sync.OnceValue(func() *template.Template { return template.Must(template.ParseFS(addOnFiles, "addons/*.yaml")) })

// addOnValues fill the templates.
type addOnValues struct {
	protocol.AddOn
	Name, Image, Dir, LoaderDir string
	// Authority names the CA that new pods trust. Both programs read it only as they start.
	Authority  string
	SiteRanges []netip.Prefix
	HealthPort int
}

// addOns is what is known of them, from one plan to the next.
type addOns struct {
	mu               sync.Mutex
	metrics, ingress protocol.AddOnReport
	// definitions are the Gateway API's, from the file named definitionsOf. Only the ingress's loop touches them.
	definitions   []*unstructured.Unstructured
	definitionsOf string
}

func (a *addOns) reports(orders protocol.AddOns) (metrics, ingress protocol.AddOnReport) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if orders.Metrics.Program != "" {
		metrics = a.metrics
	}
	if orders.Ingress.Program != "" {
		ingress = a.ingress
	}
	return metrics, ingress
}

// addOnWork is the work on one add-on under one plan.
type addOnWork struct {
	*steward
	dynamic dynamic.Interface
	// name is that of the add-on's template, and with muster- in front that of its objects.
	name  string
	order protocol.AddOn
}

// keepAddOns works beside the steward's passes, and holds up none of them.
func (s *steward) keepAddOns(ctx context.Context) error {
	client, err := dynamic.NewForConfig(s.config)
	if err != nil {
		return err
	}
	orders := s.node.Steward.AddOns
	metrics, ingress := &addOnWork{s, client, "metrics", orders.Metrics}, &addOnWork{s, client, "ingress", orders.Ingress}
	return supervisor.Together(ctx,
		func(ctx context.Context) error { return metrics.keep(ctx, metrics.ensureMetrics, &s.addOns.metrics) },
		func(ctx context.Context) error { return ingress.keep(ctx, ingress.ensureIngress, &s.addOns.ingress) })
}

func (w *addOnWork) keep(ctx context.Context, ensure func(context.Context) (protocol.AddOnReport, error), said *protocol.AddOnReport) error {
	for lastWell := time.Now(); w.order.Program != "" || w.order.Remove; {
		report, err := protocol.AddOnReport{}, error(nil)
		attempt, cancel := context.WithTimeout(ctx, 3*writes.Timeout)
		// The cluster's own start comes first.
		if own := kubewatch.Get[corev1.Node](w.nodes, w.node.Self.Name); own != nil && readyCondition(own).Type != "" && (describe(own).Ready || time.Since(w.began) > time.Minute) {
			if !w.order.Remove {
				report, err = ensure(attempt)
			} else if err = w.removeAll(attempt); err == nil {
				cancel()
				return nil
			}
		}
		if cancel(); ctx.Err() != nil {
			return nil
		}
		if err != nil && time.Since(lastWell) > w.scaled(patience) {
			report.Reason, report.Message = api.ReasonRefused, err.Error()
		}
		if report.Program = w.order.Program; report.Reason != "" {
			w.addOns.mu.Lock()
			if fmt.Sprint(*said) != fmt.Sprint(report) {
				*said = report
				w.changed.Raise()
			}
			w.addOns.mu.Unlock()
		}
		delay := min(time.Second+time.Since(lastWell)/20, addOnInterval)
		if report.Reason == api.ReasonReady || report.Reason == protocol.ReasonGivenWay {
			lastWell, delay = time.Now().Add(w.scaled(addOnInterval)), addOnInterval
		}
		select {
		case <-time.After(w.scaled(delay)):
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

func (w *addOnWork) objectName() string { return "muster-" + w.name }

func (w *addOnWork) render(file string, values addOnValues) ([]*unstructured.Unstructured, error) {
	values.AddOn, values.Name, values.Image, values.Dir, values.LoaderDir = w.order, w.objectName(), pause.Image, kubeconf.AddOnDir, kubeconf.LoaderDir
	if values.HealthPort = api.IngressHealthPort; w.node.Front != nil {
		values.SiteRanges = slices.Concat(w.node.Front.SiteRanges, w.node.Network.PodCIDRs)
	}
	if w.order.Remove {
		// Whatever an earlier order may have made.
		values.Definitions = api.FileGatewayAPI
	}
	var text bytes.Buffer
	if err := addOnTemplates().ExecuteTemplate(&text, file+".yaml", values); err != nil {
		return nil, err
	}
	objects, err := parseManifest(text.Bytes())
	for _, object := range objects {
		object.SetLabels(merged(map[string]string{labelManagedBy: fieldManager, labelAddOn: w.name}, object.GetLabels()))
	}
	return objects, err
}

// resourceOf needs no discovery, which fails while any aggregated API does.
func (w *addOnWork) resourceOf(object *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return w.dynamic.Resource(resource).Namespace(object.GetNamespace())
}

// applyAll stops at the first object that is refused.
func (w *addOnWork) applyAll(ctx context.Context) error {
	if err := w.takeOffice(ctx); err != nil {
		return err
	}
	authority, err := w.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading the CA that pods trust: %w", err)
	}
	objects, err := w.render(w.name, addOnValues{Authority: fmt.Sprintf("%.8x", sha256.Sum256([]byte(authority.Data["ca.crt"])))})
	for _, object := range objects {
		if err := applyTo(ctx, w.resourceOf(object), object); err != nil {
			return writes.Explain(ctx, w.client, "applying "+object.GetKind()+" "+nameOf(object), err)
		}
	}
	return err
}

// removeAll takes the ServiceAccount last, which is made first. So without that there is nothing to do.
func (w *addOnWork) removeAll(ctx context.Context) error {
	if _, err := w.client.CoreV1().ServiceAccounts(metav1.NamespaceSystem).Get(ctx, w.objectName(), metav1.GetOptions{}); err != nil {
		return ignoreNotFound(err)
	}
	if err := w.takeOffice(ctx); err != nil {
		return err
	}
	if err := w.removeOwn(ctx); err != nil {
		return err
	}
	objects, err := w.render(w.name, addOnValues{})
	for _, object := range slices.Backward(objects) {
		live, err := w.resourceOf(object).Get(ctx, object.GetName(), metav1.GetOptions{})
		if err == nil && live.GetLabels()[labelAddOn] == w.name {
			err = w.resourceOf(object).Delete(ctx, object.GetName(), *metav1.NewPreconditionDeleteOptions(string(live.GetUID())))
		}
		if ignoreNotFound(err) != nil {
			return writes.Explain(ctx, w.client, "deleting "+object.GetKind()+" "+nameOf(object), err)
		}
	}
	return err
}

// removeOwn takes away what no template has.
func (w *addOnWork) removeOwn(ctx context.Context) error {
	if w.name == "metrics" {
		return w.removeAPIService(ctx)
	}
	return w.labelNodes(ctx, nil)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// judgePods says Ready once any pod is.
func (w *addOnWork) judgePods(ctx context.Context) (protocol.AddOnReport, error) {
	set, err := w.client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, w.objectName(), metav1.GetOptions{})
	if err != nil {
		return protocol.AddOnReport{}, err
	}
	status := set.Status
	report := protocol.AddOnReport{Reason: api.ReasonReady, Message: fmt.Sprintf("%d of %d pods are ready", status.NumberReady, status.DesiredNumberScheduled)}
	if status.NumberReady == 0 {
		report.Reason = api.ReasonProgressing
	}
	if behind := status.DesiredNumberScheduled - status.UpdatedNumberScheduled; behind > 0 && status.NumberReady > 0 {
		report.Message += fmt.Sprintf(", and %d not up to date", behind)
	}
	if status.NumberReady == 0 || min(status.NumberReady, status.UpdatedNumberScheduled) < status.DesiredNumberScheduled {
		report.Message += fmt.Sprintf(". If that lasts, see `kubectl describe daemonsets,pods -n kube-system -l %s=%s`", labelAddOn, w.name)
	}
	return report, nil
}
