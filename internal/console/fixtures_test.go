package console

import (
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
)

var earlier = metav1.NewTime(time.Now().Add(-25 * time.Minute))

func condition(kind string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, LastTransitionTime: earlier}
}

func newHost(name, rack, cluster, group string) *api.Host {
	host := &api.Host{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"rack": rack, "flavor": "large"}},
		Status: api.HostStatus{
			Phase: api.HostAvailable, Address: "10.0.0.7", Power: api.PowerOn,
			Facts:      api.HostFacts{Architecture: "amd64", CPU: resource.MustParse("64"), Memory: resource.MustParse("256Gi"), OS: "Debian 12"},
			Conditions: []metav1.Condition{condition(api.HostConnected, metav1.ConditionTrue, "Connected", "")},
		},
	}
	if cluster != "" {
		host.Labels[api.LabelNamespace], host.Labels[api.LabelCluster] = "default", cluster
		host.Status.Phase, host.Status.Progress = api.HostClaimed, &api.HostProgress{Done: true}
		host.Status.Claim = &api.HostClaim{Cluster: "default/" + cluster, Group: group}
	}
	return host
}

func silenced(host *api.Host) *api.Host {
	host.Status.Conditions[0] = condition(api.HostConnected, metav1.ConditionFalse, "Silent", "the agent does not answer; check the host's power")
	return host
}

func newCluster(name string, workers int32, conditions ...metav1.Condition) *api.Cluster {
	if len(conditions) == 0 {
		conditions = append(conditions, condition(api.ClusterReady, metav1.ConditionTrue, api.ReasonReady, "all nodes are Ready"))
	}
	return &api.Cluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), CreationTimestamp: earlier},
		Spec:       api.ClusterSpec{ControlPlane: api.HostGroup{Count: 3}, Workers: []api.WorkerGroup{{Name: "general", HostGroup: api.HostGroup{Count: workers}}}},
		Status: api.ClusterStatus{
			Version: "v1.34.3", Endpoint: "https://10.0.0.200:6443", PodCIDRs: []string{"10.128.0.0/16"}, Conditions: conditions,
			Groups: []api.GroupStatus{{Name: api.ControlPlaneGroup, Ready: 3}, {Name: "general", Ready: workers}},
		},
	}
}

// newSiteOf fills racks r1, r2… with hosts h1, h2…, one rack after the other. Of the clusters c1, c2…, c1 is blocked.
// h1 is in c1 and fine, h2 is in c1 and silent, and the other hosts' states are drawn from a fixed seed.
func newSiteOf(racks, perRack, clusters int) map[string][]runtime.Object {
	random := rand.New(rand.NewPCG(1, 2))
	hosts := []runtime.Object{newHost("h1", "r1", "c1", api.ControlPlaneGroup), silenced(newHost("h2", "r1", "c1", "general"))}
	cluster := "c1"
	for i := len(hosts); i < racks*perRack; i++ {
		if random.IntN(perRack/3+1) == 0 {
			cluster = fmt.Sprintf("c%d", 1+random.IntN(clusters))
		}
		name, rack := fmt.Sprintf("h%d", i+1), fmt.Sprintf("r%d", i/perRack+1)
		host, free := newHost(name, rack, cluster, "general"), newHost(name, rack, "", "")
		switch lot := random.IntN(30 + racks*perRack/8); {
		case lot == 0:
			host.Status.Progress = &api.HostProgress{Step: "starting kubelet", Problem: "it keeps ending", Program: "kubelet"}
		case lot == 1:
			host.Status.Claim.Standby = true
		case lot == 2:
			host.Status.Progress = &api.HostProgress{Step: "fetching v1.34.3"}
		case lot == 3:
			host.Status.Phase = api.HostWiping
		case lot == 4:
			host.Status.Phase, host.Status.Progress = api.HostQuarantined, &api.HostProgress{Problem: "it left its cluster while silent"}
		case lot == 5:
			host.Status.Conditions = append(host.Status.Conditions, condition(api.HostClockInSync, metav1.ConditionFalse, "Drift", "its clock is 4m behind"))
		case lot == 6:
			host, free.Spec.Unschedulable = free, true
		case lot == 7:
			host, free.Status.Power = silenced(free), api.PowerOff
		case lot == 8:
			host, free.Status.Phase = free, api.HostPending
		case i%perRack >= perRack*3/4:
			host = free
		}
		hosts = append(hosts, host)
	}
	site := map[string][]runtime.Object{
		"hosts": hosts,
		"clusters": {newCluster("c1", 9,
			condition(api.ClusterReady, metav1.ConditionFalse, api.ReasonHostSilent, "the agent of h2 does not answer. Check its power (`muster host power status h2`)"),
			condition("Novel", metav1.ConditionFalse, "Late", "a condition that this build has never heard of"))},
		"apps": {&api.App{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "web"}, Spec: api.AppSpec{Cluster: "c1"},
			Status: api.AppStatus{
				ReadyReplicas: 1, Endpoints: []api.AppEndpoint{{Scope: api.ScopePublic, Address: "10.0.0.200", Port: 8080, Protocol: api.TCP}},
				Conditions: []metav1.Condition{condition(api.AppReady, metav1.ConditionTrue, api.ReasonReady, "")},
			},
		}},
		"pools": {&api.Pool{
			ObjectMeta: metav1.ObjectMeta{Name: "edge"}, Spec: api.PoolSpec{Use: api.UseEndpoints, Ranges: []string{"10.0.0.192/26", "fd00::/64"}},
			Status: api.PoolStatus{Usage: []api.PoolUsage{{Family: "IPv4", Used: 60, Free: "4"}, {Family: "IPv6", Used: 3, Free: "18446744073709551613"}}},
		}},
		"members": {&api.Member{ObjectMeta: metav1.ObjectMeta{Name: "m1"}, Status: api.MemberStatus{Address: "10.0.0.2:7443", Leader: true}}},
		"events": {&corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "e1"}, InvolvedObject: corev1.ObjectReference{Kind: "Cluster", Name: "c1", UID: "c1"},
			Type: corev1.EventTypeNormal, Reason: "Placed", Message: "took 12 hosts", LastTimestamp: earlier,
		}},
	}
	for i := 2; i <= clusters; i++ {
		site["clusters"] = append(site["clusters"], newCluster(fmt.Sprintf("c%d", i), 9))
	}
	return site
}
