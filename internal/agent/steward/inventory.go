package steward

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/restmapper"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

// inventoryName is the ConfigMap in kube-system that lists the objects which a template's manifests have made.
const inventoryName = "muster-add-ons"

// objectID names an object whatever the version of its API.
type objectID struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (id objectID) String() string {
	return id.Kind + " " + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/")
}

// arguments name the object for kubectl.
func (id objectID) arguments() string {
	named := strings.TrimSuffix(strings.ToLower(id.Kind)+"."+id.Group, ".") + " " + id.Name
	if id.Namespace != "" {
		named += " -n " + id.Namespace
	}
	return named
}

type inventoryReport struct {
	protocol.AddOnReport
	about []protocol.Manifest
}

// inventoryReport says nothing of other manifests than the plan's.
func (s *steward) inventoryReport() protocol.AddOnReport {
	last := s.inventory.Load()
	switch {
	case !s.node.Steward.Prune:
		return protocol.AddOnReport{}
	case last != nil && reflect.DeepEqual(last.about, s.node.Steward.Manifests):
		return last.AddOnReport
	case last != nil && last.Reason != "" || slices.ContainsFunc(s.node.Steward.Manifests, func(m protocol.Manifest) bool { return m.IsAddOn }):
		return protocol.AddOnReport{Reason: api.ReasonProgressing, Message: "the add-ons are being applied"}
	}
	return protocol.AddOnReport{}
}

// inventory is the work on a template's add-ons under one plan.
type inventory struct {
	*steward
	dynamic  dynamic.Interface
	metadata metadata.Interface
	mapper   meta.ResettableRESTMapper
	// wanted are the objects of all manifests, and addOns those of the template's.
	wanted, addOns []*unstructured.Unstructured
	// listsAny is set once the ConfigMap has been seen to list an object.
	listsAny bool
}

// keepInventory prunes the objects that have left the template, and follows the health of the rest.
func (s *steward) keepInventory(ctx context.Context) error {
	if !s.node.Steward.Prune {
		return nil
	}
	client, err := dynamic.NewForConfig(s.config)
	if err != nil {
		return err
	}
	names, err := metadata.NewForConfig(s.config)
	if err != nil {
		return err
	}
	w := &inventory{steward: s, dynamic: client, metadata: names, mapper: restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(s.client.Discovery()))}
	for _, manifest := range s.node.Steward.Manifests {
		objects, err := parseManifest(manifest.YAML)
		if err != nil {
			// Applying it says so.
			return nil
		}
		if w.wanted = append(w.wanted, objects...); manifest.IsAddOn {
			w.addOns = append(w.addOns, objects...)
		}
	}
	for lastWell := time.Now(); ctx.Err() == nil; {
		report, err := w.look(ctx)
		delay := min(250*time.Millisecond+time.Since(lastWell)/20, addOnInterval)
		if err != nil {
			if !errors.Is(err, errNotApplied) {
				w.mapper.Reset()
			}
			report = protocol.AddOnReport{Reason: api.ReasonProgressing, Message: err.Error()}
		} else if report.Reason == api.ReasonReady || report.Reason == "" {
			lastWell, delay = time.Now().Add(s.scaled(addOnInterval)), addOnInterval
		}
		// One look that fails is no news.
		last := s.inventory.Load()
		isNews := last == nil || !reflect.DeepEqual(last.about, s.node.Steward.Manifests) ||
			!reflect.DeepEqual(last.AddOnReport, report) && (err == nil || last.Reason != api.ReasonReady || time.Since(lastWell) > s.scaled(patience))
		if isNews && ctx.Err() == nil && (err == nil || len(w.addOns) > 0 || w.listsAny) {
			s.inventory.Store(&inventoryReport{report, s.node.Steward.Manifests})
			s.changed.Raise()
		}
		select {
		case <-time.After(s.scaled(delay)):
		case <-ctx.Done():
		}
	}
	return nil
}

var errNotApplied = errors.New("the add-ons are being applied")

// look returns a zero report if the cluster has no add-ons, and nothing is left of any.
func (w *inventory) look(ctx context.Context) (report protocol.AddOnReport, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	listed, stored, err := w.read(ctx)
	if w.listsAny = w.listsAny || len(listed) > 0; err != nil || len(listed)+len(w.addOns) == 0 {
		return report, err
	}
	// What is about to be made is listed first, so that it is pruned even if the next change comes before it is complete.
	addOns := w.idsOf(w.addOns)
	all := slices.Concat(slices.DeleteFunc(slices.Clone(listed), func(id objectID) bool { return slices.Contains(addOns, id) }), addOns)
	if stored, err = w.write(ctx, stored, all); err != nil {
		return report, err
	}
	if w.manifestsInPlace() < len(w.node.Steward.Manifests) {
		return report, errNotApplied
	}
	wanted := w.idsOf(w.wanted)
	if len(wanted) < len(w.wanted) || len(addOns) < len(w.addOns) {
		return report, errors.New("the cluster does not serve every kind of the manifests; `kubectl api-resources` lists those that it does")
	}
	remaining, spared, err := w.prune(ctx, slices.DeleteFunc(all, func(id objectID) bool { return slices.Contains(wanted, id) }))
	if err != nil {
		return report, err
	}
	if _, err = w.write(ctx, stored, slices.Concat(remaining, addOns)); err != nil {
		return report, err
	}
	if report, err = w.judge(ctx, addOns); report.Reason == api.ReasonReady && len(spared) > 0 {
		var names []string
		for _, id := range spared {
			names = append(names, id.String())
		}
		report.Message += fmt.Sprintf(". These have left the template, and stay since data may go with them: %s. Delete each when it is meant, as with `kubectl delete %s`",
			text.List(names), spared[0].arguments())
	}
	return report, err
}

// idsOf leaves out the objects of kinds that the cluster does not serve.
func (w *inventory) idsOf(objects []*unstructured.Unstructured) (ids []objectID) {
	for _, object := range objects {
		if id, isServed := w.idOf(object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName()); isServed {
			ids = append(ids, id)
		}
	}
	return ids
}

func (w *inventory) idOf(kind schema.GroupKind, namespace, name string) (id objectID, isServed bool) {
	id = objectID{Group: kind.Group, Kind: kind.Kind, Name: name}
	mapping, err := w.mapper.RESTMapping(kind)
	if err == nil && mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		id.Namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	}
	return id, err == nil
}

// get returns nil for an object that is gone, and no resource either if its kind is.
func (w *inventory) get(ctx context.Context, id objectID) (*unstructured.Unstructured, dynamic.ResourceInterface, error) {
	mapping, err := w.mapper.RESTMapping(schema.GroupKind{Group: id.Group, Kind: id.Kind})
	if meta.IsNoMatchError(err) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	resource := w.dynamic.Resource(mapping.Resource).Namespace(id.Namespace)
	live, err := resource.Get(ctx, id.Name, metav1.GetOptions{})
	if err != nil {
		return nil, resource, ignoreNotFound(err)
	}
	return live, resource, nil
}

func (w *inventory) read(ctx context.Context) (listed []objectID, stored *corev1.ConfigMap, err error) {
	stored, err = w.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, inventoryName, metav1.GetOptions{})
	if err != nil {
		return nil, nil, ignoreNotFound(err)
	}
	// A list that cannot be read orders no deletion.
	if json.Unmarshal([]byte(stored.Data["objects"]), &listed) != nil {
		listed = nil
	}
	return listed, stored, nil
}

func (w *inventory) write(ctx context.Context, stored *corev1.ConfigMap, ids []objectID) (_ *corev1.ConfigMap, err error) {
	encoded, _ := json.Marshal(ids)
	if stored != nil && stored.Data["objects"] == string(encoded) {
		return stored, nil
	}
	if err := w.takeOffice(ctx); err != nil {
		return nil, err
	}
	next, configMaps := new(ptr.Deref(stored, corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: inventoryName}})), w.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	if next.Data = map[string]string{"objects": string(encoded)}; stored == nil {
		next, err = configMaps.Create(ctx, next, metav1.CreateOptions{FieldManager: fieldManager})
	} else {
		next, err = configMaps.Update(ctx, next, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return nil, writes.Explain(ctx, w.client, "writing ConfigMap kube-system/"+inventoryName, err)
	}
	return next, nil
}

// judge names the first add-on that has failed, or else the first that is not ready. One that is gone is applied again.
func (w *inventory) judge(ctx context.Context, addOns []objectID) (protocol.AddOnReport, error) {
	report := protocol.AddOnReport{Reason: api.ReasonReady, Message: fmt.Sprintf("%d of %[1]d objects are ready", len(addOns))}
	for i, id := range addOns {
		live, _, err := w.get(ctx, id)
		if err != nil {
			return report, err
		}
		if live == nil {
			// A Job may be meant to go once it has finished.
			if _, expires, _ := unstructured.NestedFieldNoCopy(w.addOns[i].Object, "spec", "ttlSecondsAfterFinished"); expires {
				continue
			}
			if err := w.takeOffice(ctx); err != nil {
				return report, err
			}
			w.applied.Store(nil)
			w.changed.Raise()
			return report, fmt.Errorf("%s is gone, and is applied again", id)
		}
		switch health, err := status.Compute(live); {
		case err != nil || health.Status == status.CurrentStatus:
		case health.Status == status.FailedStatus:
			return protocol.AddOnReport{Reason: api.ReasonRefused, Message: fmt.Sprintf("%s has failed: %.300s. See `kubectl describe %s`", id, health.Message, id.arguments())}, nil
		case report.Reason == api.ReasonReady:
			report = protocol.AddOnReport{Reason: api.ReasonProgressing, Message: fmt.Sprintf("%s is not ready: %.300s. See `kubectl describe %s`", id, health.Message, id.arguments())}
		}
	}
	return report, nil
}
