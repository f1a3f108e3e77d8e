package steward

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

const (
	ingressClass = "muster"
	// Traefik runs on every Node with labelIngress. The steward gives it the value chosen on ingressNodes of them, and touches no other value.
	labelIngress, chosen = "muster.dev/ingress", "chosen"
	ingressNodes         = 3

	bundleVersion, bundleChannel = "gateway.networking.k8s.io/bundle-version", "gateway.networking.k8s.io/channel"
)

func (w *addOnWork) ensureIngress(ctx context.Context) (report protocol.AddOnReport, err error) {
	service := kubewatch.Get[corev1.Service](w.services, metav1.NamespaceSystem+"/"+w.objectName())
	defer func() {
		if service != nil {
			report.Addresses = tenant.OwnAddresses(service)
		}
	}()
	if err := w.ensureDefinitions(ctx); err != nil {
		return report, err
	}
	if err := w.applyAll(ctx); err != nil {
		return report, err
	}
	i := slices.IndexFunc(w.node.Steward.Answers, func(a protocol.Answer) bool {
		return service != nil && a.UID == string(service.UID) && len(a.Addresses) > 0
	})
	if i < 0 || len(tenant.OwnAddresses(service)) == 0 {
		report = protocol.AddOnReport{Reason: api.ReasonProgressing, Message: "waiting for its address"}
		if service == nil {
			return report, nil
		}
		if said := meta.FindStatusCondition(service.Status.Conditions, addressCondition); said != nil && (said.Reason == reasonRefused || said.Reason == reasonField) {
			report.Reason, report.Message = api.ReasonRefused, fmt.Sprintf("Service %s has no address, since %s", nameOf(service), said.Message)
		}
		return report, nil
	}
	if err := w.labelNodes(ctx, chooseIngressNodes(w.node, w.nodesByName(), w.node.Steward.Answers[i].Addresses)); err != nil {
		return report, err
	}
	return w.judgePods(ctx)
}

// ensureDefinitions installs the Gateway API, and upgrades what it has installed. It never goes back a version, and never removes one,
// which would delete the tenant's Gateways.
func (w *addOnWork) ensureDefinitions(ctx context.Context) error {
	known := &w.addOns
	if w.order.Definitions == "" {
		return nil
	}
	if known.definitionsOf != w.order.Definitions {
		text, err := os.ReadFile(filepath.Join(kubeconf.AddOnDir, w.order.Definitions))
		if err != nil {
			return fmt.Errorf("%s has not fetched the Release's %s yet. If that lasts, see `muster host logs %[1]s agent`", w.node.Self.Name, api.FileGatewayAPI)
		}
		all, err := parseManifest(text)
		if err != nil {
			return fmt.Errorf("the Release's %s: %w. Have an administrator add a revision with a whole one", api.FileGatewayAPI, err)
		}
		known.definitionsOf, known.definitions = w.order.Definitions, slices.DeleteFunc(all, func(o *unstructured.Unstructured) bool { return o.GetKind() != "CustomResourceDefinition" })
	}
	client, err := metadata.NewForConfig(w.config)
	if err != nil {
		return err
	}
	for _, wanted := range known.definitions {
		resource, _ := meta.UnsafeGuessKindToResource(wanted.GroupVersionKind())
		live, err := client.Resource(resource).Get(ctx, wanted.GetName(), metav1.GetOptions{})
		if err == nil && (live.Labels[labelManagedBy] != fieldManager || live.Annotations[bundleChannel] != wanted.GetAnnotations()[bundleChannel] ||
			api.CompareVersions(live.Annotations[bundleVersion], wanted.GetAnnotations()[bundleVersion]) >= 0) {
			continue
		}
		if err = ignoreNotFound(err); err == nil {
			wanted = wanted.DeepCopy()
			wanted.SetLabels(merged(wanted.GetLabels(), map[string]string{labelManagedBy: fieldManager}))
			_, err = w.resourceOf(wanted).Apply(ctx, wanted.GetName(), wanted, applyOptions)
		}
		if err != nil {
			return writes.Explain(ctx, w.client, "applying CustomResourceDefinition "+wanted.GetName(), err)
		}
	}
	return nil
}

// chooseIngressNodes keeps the nodes that it has chosen before, since the address moves with the pods. One that is unwell goes only once another takes its place.
func chooseIngressNodes(plan *protocol.Node, nodes map[string]*corev1.Node, addresses []protocol.Announced) (names []string) {
	var fresh, tainted, unwell []string
	places := map[string]int{}
	placeOf := func(name string) string { return fmt.Sprint(plan.Steward.Inside.Hosts[name].Labels) }
	for _, peer := range plan.Peers {
		node := nodes[peer.Name]
		if node == nil || slices.ContainsFunc(addresses, func(a protocol.Announced) bool { return !a.BGP && !peer.AddressLike(a.Address).Contains(a.Address) }) {
			continue
		}
		_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
		value, labelled := node.Labels[labelIngress]
		well := describe(node).Ready && !node.Spec.Unschedulable && !peer.Leaving && !excluded
		switch {
		case labelled && well:
			names = append(names, peer.Name)
			places[placeOf(peer.Name)]++
		case value == chosen:
			unwell = append(unwell, peer.Name)
		case labelled || !well:
		case slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }):
			tainted = append(tainted, peer.Name)
		default:
			fresh = append(fresh, peer.Name)
		}
	}
	take := func(from []string, upTo int) {
		for len(from) > 0 && len(names) < upTo {
			best := slices.MinFunc(from, func(a, b string) int { return places[placeOf(a)] - places[placeOf(b)] })
			names, from = append(names, best), slices.DeleteFunc(from, func(name string) bool { return name == best })
			places[placeOf(best)]++
		}
	}
	take(fresh, ingressNodes)
	// A tainted node, as those of the control plane are, is taken only where the ingress would otherwise hang on one host.
	take(tainted, 2)
	take(unwell, ingressNodes)
	return names
}

// labelNodes leaves the steward's own label on just these Nodes.
func (w *addOnWork) labelNodes(ctx context.Context, names []string) error {
	nodes := w.nodesByName()
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		value, labelled := nodes[name].Labels[labelIngress]
		var patch string
		switch wanted := slices.Contains(names, name); {
		case wanted && !labelled:
			patch = fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, labelIngress, chosen)
		case !wanted && value == chosen:
			patch = fmt.Sprintf(`{"metadata":{"labels":{%q:null}}}`, labelIngress)
		default:
			continue
		}
		if _, err := w.client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: fieldManager}); ignoreNotFound(err) != nil {
			return writes.Explain(ctx, w.client, "labelling Node "+name, err)
		}
	}
	return nil
}
