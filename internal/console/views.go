package console

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/diagnosis"
)

// The views are all that a page learns; page/types.js has their twins. Specs and annotations stay out, as they may hold passwords.

// viewer makes views, with advice that fits their reader.
type viewer struct{ diagnosis.Reader }

type conditionView struct {
	Type    string          `json:"type"`
	Status  string          `json:"status"`
	Level   diagnosis.Level `json:"level"`
	Reason  string          `json:"reason"`
	Message string          `json:"message,omitempty"`
	Since   metav1.Time     `json:"since"`
}

// fact is a label and its values, which the page shows as they are.
type fact struct {
	Label  string   `json:"label"`
	Values []string `json:"values"`
}

type clusterView struct {
	diagnosis.Diagnosis
	Key        string               `json:"key"`
	Namespace  string               `json:"namespace"`
	Name       string               `json:"name"`
	Labels     map[string]string    `json:"labels,omitempty"`
	UID        string               `json:"uid"`
	Created    metav1.Time          `json:"created"`
	Version    string               `json:"version"`
	Groups     []groupView          `json:"groups"`
	Endpoints  []fact               `json:"endpoints"`
	Conditions []conditionView      `json:"conditions"`
	Template   *pinView             `json:"template,omitempty"`
	Services   []api.ServiceAddress `json:"services,omitempty"`
	// SnapshotSeconds is the time between scheduled snapshots, or 0 if the cluster declines them.
	SnapshotSeconds float64 `json:"snapshotSeconds"`
}

type pinView struct {
	Name     string `json:"name"`
	Revision int64  `json:"revision"`
	Moving   bool   `json:"moving"`
}

type groupView struct {
	Name    string `json:"name"`
	Wanted  int32  `json:"wanted"`
	Ready   int32  `json:"ready"`
	Standby int32  `json:"standby"`
	Kept    int32  `json:"kept"`
}

type appView struct {
	diagnosis.Diagnosis
	Name      string   `json:"name"`
	UID       string   `json:"uid"`
	Cluster   string   `json:"cluster"`
	Wanted    int32    `json:"wanted"`
	Ready     int32    `json:"ready"`
	Endpoints []string `json:"endpoints,omitempty"`
}

type snapshotView struct {
	// Of is the cluster's UID.
	Of    string      `json:"of"`
	Name  string      `json:"name"`
	Cause string      `json:"cause"`
	Size  int64       `json:"size"`
	Time  metav1.Time `json:"time"`
}

type eventView struct {
	// About is a UID, and Subject that object's kind and name.
	About   string      `json:"about"`
	Subject string      `json:"subject"`
	Warning bool        `json:"warning"`
	Reason  string      `json:"reason"`
	Message string      `json:"message"`
	Count   int32       `json:"count"`
	Time    metav1.Time `json:"time"`
}

func (v viewer) cluster(cluster *api.Cluster) clusterView {
	status := cluster.Status
	view := clusterView{
		Diagnosis: v.Fit(diagnosis.OfCluster(cluster), cluster.Namespace),
		Key:       cluster.Namespace + "/" + cluster.Name, Namespace: cluster.Namespace, Name: cluster.Name,
		Labels: cluster.Labels, UID: string(cluster.UID), Created: cluster.CreationTimestamp,
		Version: cmp.Or(status.Version, cluster.InEffect().Version), Groups: []groupView{}, Conditions: v.conditions(status.Conditions, cluster.Namespace),
		Services: status.ServiceAddresses,
	}
	if pin := status.Template; pin != nil {
		view.Template = &pinView{pin.Name, pin.Revision, pin.Move == api.MoveUnderWay}
	}
	if backup := cluster.InEffect().Backup; !backup.SkipScheduled {
		view.SnapshotSeconds = backup.Interval().Seconds()
	}
	for _, group := range cluster.InEffect().Groups() {
		counted := groupView{Name: group.Name, Wanted: group.Count}
		if i := slices.IndexFunc(status.Groups, func(g api.GroupStatus) bool { return g.Name == group.Name }); i >= 0 {
			counted.Ready, counted.Standby, counted.Kept = status.Groups[i].Ready, status.Groups[i].Standby, status.Groups[i].Kept
		}
		view.Groups = append(view.Groups, counted)
	}
	var jump []string
	if status.JumpHost != nil {
		for _, address := range status.Addresses {
			jump = append(jump, net.JoinHostPort(address, fmt.Sprint(status.JumpHost.Port)))
		}
	}
	view.Endpoints = known(
		about("API", status.Endpoint), about("Mode", string(status.EndpointMode)), about("Published at", status.Addresses...), about("Jump host", jump...),
		about("Ingress", status.IngressAddresses...), about("API servers", status.APIServers...), about("Pods", status.PodCIDRs...), about("Services", status.ServiceCIDRs...),
	)
	return view
}

func (v viewer) app(app *api.App) appView {
	view := appView{
		Diagnosis: v.Fit(diagnosis.OfApp(app), app.Namespace), Name: app.Name, UID: string(app.UID), Cluster: app.Namespace + "/" + app.Spec.Cluster,
		Wanted: app.Spec.ReplicaCount(), Ready: app.Status.ReadyReplicas,
	}
	for _, e := range app.Status.Endpoints {
		address := e.Dialled() + "/" + string(e.Protocol)
		// A public port is listed under both of these scopes.
		if (e.Scope == api.ScopeSite || e.Scope == api.ScopePublic) && !slices.Contains(view.Endpoints, address) {
			view.Endpoints = append(view.Endpoints, address)
		}
	}
	return view
}

func viewSnapshot(snapshot *api.Snapshot) snapshotView {
	status := snapshot.Status
	return snapshotView{Of: status.ClusterUID, Name: snapshot.Name, Cause: string(status.Cause), Size: status.Size, Time: snapshot.CreationTimestamp}
}

func (v viewer) event(event *corev1.Event) eventView {
	return eventView{
		About: string(event.InvolvedObject.UID), Subject: strings.ToLower(event.InvolvedObject.Kind) + " " + event.InvolvedObject.Name,
		Warning: event.Type == corev1.EventTypeWarning, Reason: event.Reason, Message: v.Message(event.Message, event.InvolvedObject.Namespace),
		Count: event.Count, Time: event.LastTimestamp,
	}
}

func (v viewer) conditions(conditions []metav1.Condition, namespace string) []conditionView {
	views := []conditionView{}
	for _, c := range conditions {
		views = append(views, conditionView{c.Type, string(c.Status), diagnosis.OfCondition(c), c.Reason, v.Message(c.Message, namespace), c.LastTransitionTime})
	}
	return views
}

func about(label string, values ...string) fact {
	return fact{label, slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" })}
}

func known(facts ...fact) []fact {
	return slices.DeleteFunc(facts, func(f fact) bool { return len(f.Values) == 0 })
}
