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

// These are all that a page learns; page/types.js has their twins. Specs and annotations stay out, as they may hold passwords.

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

type hostView struct {
	diagnosis.Diagnosis
	Name       string            `json:"name"`
	Labels     map[string]string `json:"labels,omitempty"`
	Address    string            `json:"address,omitempty"`
	Cluster    string            `json:"cluster,omitempty"`
	Group      string            `json:"group,omitempty"`
	Facts      []fact            `json:"facts"`
	Conditions []conditionView   `json:"conditions"`
}

type clusterView struct {
	diagnosis.Diagnosis
	Key        string            `json:"key"`
	Namespace  string            `json:"namespace"`
	Name       string            `json:"name"`
	Labels     map[string]string `json:"labels,omitempty"`
	UID        string            `json:"uid"`
	Created    metav1.Time       `json:"created"`
	Version    string            `json:"version"`
	Groups     []groupView       `json:"groups"`
	Endpoints  []fact            `json:"endpoints"`
	Conditions []conditionView   `json:"conditions"`
}

type groupView struct {
	Name    string `json:"name"`
	Wanted  int32  `json:"wanted"`
	Ready   int32  `json:"ready"`
	Standby int32  `json:"standby"`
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

type poolView struct {
	diagnosis.Diagnosis
	Name   string          `json:"name"`
	Use    api.PoolUse     `json:"use"`
	Ranges []string        `json:"ranges,omitempty"`
	Usage  []api.PoolUsage `json:"usage,omitempty"`
}

type memberView struct {
	Name     string `json:"name"`
	Address  string `json:"address"`
	Leader   bool   `json:"leader"`
	Clusters int    `json:"clusters"`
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

func viewHost(host *api.Host) hostView {
	status, machine := host.Status, host.Status.Facts
	view := hostView{
		Diagnosis: diagnosis.OfHost(host), Name: host.Name, Labels: host.Labels,
		Address: cmp.Or(status.Address, host.Spec.Address), Conditions: viewConditions(status.Conditions),
	}
	var blocks []string
	if claim := status.Claim; claim != nil {
		view.Cluster, view.Group, blocks = claim.Cluster, claim.Group, claim.PodCIDRs
	}
	phase, size := string(status.Phase), ""
	if host.Spec.Unschedulable {
		phase += ", cordoned"
	}
	if !machine.CPU.IsZero() {
		size = fmt.Sprintf("%d CPUs, %.0f GiB, %s", machine.CPU.Value(), float64(machine.Memory.Value())/(1<<30), machine.Architecture)
	}
	view.Facts = known(
		about("Phase", phase), about("Address", view.Address), about("Pod block", blocks...), about("Power", string(status.Power)),
		about("Machine", machine.Vendor, machine.Model), about("Serial", machine.Serial),
		about("Size", size), about("System", machine.OS, machine.Kernel), about("Agent", machine.AgentVersion),
	)
	return view
}

func viewCluster(cluster *api.Cluster) clusterView {
	status := cluster.Status
	view := clusterView{
		Diagnosis: diagnosis.OfCluster(cluster), Key: cluster.Namespace + "/" + cluster.Name, Namespace: cluster.Namespace, Name: cluster.Name,
		Labels: cluster.Labels, UID: string(cluster.UID), Created: cluster.CreationTimestamp,
		Version: cmp.Or(status.Version, cluster.InEffect().Version), Groups: []groupView{}, Conditions: viewConditions(status.Conditions),
	}
	for _, group := range cluster.InEffect().Groups() {
		counted := groupView{Name: group.Name, Wanted: group.Count}
		if i := slices.IndexFunc(status.Groups, func(g api.GroupStatus) bool { return g.Name == group.Name }); i >= 0 {
			counted.Ready, counted.Standby = status.Groups[i].Ready, status.Groups[i].Standby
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
		about("API servers", status.APIServers...), about("Pods", status.PodCIDRs...), about("Services", status.ServiceCIDRs...),
	)
	return view
}

func viewApp(app *api.App) appView {
	view := appView{
		Diagnosis: diagnosis.OfApp(app), Name: app.Name, UID: string(app.UID), Cluster: app.Namespace + "/" + app.Spec.Cluster,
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

func viewPool(pool *api.Pool) poolView {
	return poolView{Diagnosis: diagnosis.OfPool(pool), Name: pool.Name, Use: pool.Spec.Use, Ranges: pool.Spec.Ranges, Usage: pool.Status.Usage}
}

func viewMember(member *api.Member) memberView {
	return memberView{Name: member.Name, Address: member.Status.Address, Leader: member.Status.Leader, Clusters: len(member.Status.Clusters)}
}

func viewEvent(event *corev1.Event) eventView {
	return eventView{
		About: string(event.InvolvedObject.UID), Subject: strings.ToLower(event.InvolvedObject.Kind) + " " + event.InvolvedObject.Name,
		Warning: event.Type == corev1.EventTypeWarning, Reason: event.Reason, Message: event.Message, Count: event.Count, Time: event.LastTimestamp,
	}
}

func viewConditions(conditions []metav1.Condition) []conditionView {
	views := []conditionView{}
	for _, c := range conditions {
		views = append(views, conditionView{c.Type, string(c.Status), diagnosis.OfCondition(c), c.Reason, c.Message, c.LastTransitionTime})
	}
	return views
}

func about(label string, values ...string) fact {
	return fact{label, slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" })}
}

func known(facts ...fact) []fact {
	return slices.DeleteFunc(facts, func(f fact) bool { return len(f.Values) == 0 })
}
