package manager_test

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/diagnosis"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/protocol"
)

func TestHostsThatNoLongerMatchAreShownAndStay(t *testing.T) {
	s := newTrustSite(t)
	label := func(host, value string) {
		_, err := s.Hosts().Patch(t.Context(), host, types.MergePatchType, []byte(`{"metadata": {"labels": {"size": `+value+`}}}`), metav1.PatchOptions{})
		s.Must(err)
	}
	held := s.HostsOf("shop")
	s.PatchSpec("shop", `{"workers": [{"name": "general", "count": 1, "selector": {"matchLabels": {"size": "big"}}}]}`)
	cluster, message := s.AwaitReason("shop", api.ReasonHostsMismatched)
	if d := diagnosis.OfCluster(cluster); d.Level != diagnosis.Warning || !strings.Contains(message, s.worker+" is outside the selector: size=big") ||
		!strings.Contains(message, "`muster host replace "+s.worker+"`") || cluster.Status.Groups[1].Mismatched != 1 ||
		!meta.IsStatusConditionTrue(cluster.Status.Conditions, api.ClusterReady) || !meta.IsStatusConditionFalse(cluster.Status.Conditions, api.ClusterHostsMatch) {
		t.Errorf("the diagnosis is %+v, and the status %+v", d, cluster.Status)
	}
	label(s.worker, `"big"`)
	if cluster, _ = s.AwaitReason("shop", api.ReasonReady); meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterHostsMatch) != nil {
		t.Error("the condition stays")
	}

	s.AddHosts(1)
	label("h5", `"big"`)
	label(s.worker, "null")
	s.AwaitReason("shop", api.ReasonHostsMismatched)
	if s.Settle(); !slices.Equal(s.HostsOf("shop"), held) {
		t.Errorf("the hosts have become %v", s.HostsOf("shop"))
	}
}

// alteredHost is a simulated one with a network around it, and a steward whose reports are changed.
type alteredHost struct {
	hostos.OS
	network protocol.HostNetwork
	alter   *atomic.Pointer[func(*protocol.ClusterReport)]
}

func (h alteredHost) Network(context.Context) protocol.HostNetwork { return h.network }

type alteredSteward struct {
	hostos.Steward
	host alteredHost
}

func (h alteredHost) Steward(config kubeconf.Config) (hostos.Steward, error) {
	steward, err := h.OS.Steward(config)
	return alteredSteward{steward, h}, err
}

func (s alteredSteward) Follow(ctx context.Context, node *protocol.Node, manager hostos.Manager, report func(protocol.ClusterReport)) error {
	return s.Steward.Follow(ctx, node, manager, func(seen protocol.ClusterReport) {
		if alter := s.host.alter.Load(); alter != nil {
			(*alter)(&seen)
		}
		report(seen)
	})
}

func startAltered(s *managertest.Site, name string, network protocol.HostNetwork) (*managertest.Machine, alteredHost) {
	machine := s.NewMachine(name)
	host := alteredHost{machine.Host, network, new(atomic.Pointer[func(*protocol.ClusterReport)])}
	machine.Config.OS = host
	machine.Start()
	s.AwaitHost(name, "has told of its network", func(h *api.Host) bool {
		return managertest.IsConnected(h) && len(h.Status.Network.Resolvers) == len(network.Resolvers)
	})
	return machine, host
}

func TestRangesKeepClearOfResolversAndPlanAgrees(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	asking := func(resolver string) protocol.HostNetwork {
		return protocol.HostNetwork{Resolvers: []netip.Addr{netip.MustParseAddr(resolver)}}
	}
	startAltered(s, "h1", asking("10.96.0.53"))
	pinned := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "pinned"}}
	pinned.Spec.ControlPlane.Count, pinned.Spec.Network.ServiceCIDRs = 1, []string{"10.96.0.0/16"}
	plans, err := s.Plan(t.Context(), pinned)
	s.Must(err)
	_, err = s.Clusters("default").Create(t.Context(), pinned, metav1.CreateOptions{})
	s.Must(err)
	if _, message := s.AwaitReason("pinned", api.ReasonUnschedulable); plans[0].Message != message || !strings.Contains(message, "a resolver (10.96.0.53") {
		t.Errorf("the plan says %q, and the cluster %q", plans[0].Message, message)
	}
	s.CreateCluster("shop", 1, 0)
	cluster, _ := s.AwaitReason("shop", api.ReasonReady)
	if !slices.Equal(cluster.Status.ServiceCIDRs, []string{"10.97.0.0/16"}) {
		t.Errorf("its Services are in %v", cluster.Status.ServiceCIDRs)
	}

	startAltered(s, "h2", asking("10.244.0.53"))
	cluster.Spec.Workers[0].Count = 1
	plans, err = s.Plan(t.Context(), cluster)
	s.Must(err)
	s.PatchSpec("shop", `{"workers": [{"name": "general", "count": 1}]}`)
	if _, message := s.AwaitReason("shop", api.ReasonUnschedulable); plans[0].Feasible || plans[0].Message != message || !strings.Contains(message, "ranges: h2") {
		t.Errorf("the plan says %q, and the cluster %q", plans[0].Message, message)
	}
	startAltered(s, "h3", asking("192.0.2.53"))
	if s.AwaitReason("shop", api.ReasonReady); !slices.Equal(s.HostsOf("shop"), []string{"h1", "h3"}) {
		t.Errorf("it has %v", s.HostsOf("shop"))
	}
}

func TestReadyFollowsWhatWorks(t *testing.T) {
	t.Parallel()
	s := &trustSite{Site: managertest.NewSite(t)}
	machine, host := startAltered(s.Site, "h1", protocol.HostNetwork{})
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	finds := func(alter func(*protocol.ClusterReport)) {
		machine.StopAgent()
		host.alter.Store(&alter)
		machine.Start()
	}
	finds(func(r *protocol.ClusterReport) { r.Settled, r.Problem = false, "a webhook refuses a label" })
	s.awaitCondition(api.ClusterRolledOut, api.ReasonHostFailing, "a webhook refuses a label")
	s.awaitCondition(api.ClusterReady, api.ReasonReady, "")
	finds(func(r *protocol.ClusterReport) { r.Broken = "no scheduler leads" })
	s.awaitCondition(api.ClusterReady, api.ReasonBroken, "no scheduler leads")
	finds(func(r *protocol.ClusterReport) {
		r.Problem, r.Nodes = "a manifest is wrong", []protocol.NodeReport{{Name: "h1", Why: "no CNI"}}
	})
	s.awaitCondition(api.ClusterReady, api.ReasonHostFailing, "a manifest is wrong. Also, h1: the Node is not Ready: no CNI. If that lasts, see `muster host logs h1 kubelet`")
}
