package manager_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
)

func TestGroupsSelectOnLabelsThatOnlyMusterSets(t *testing.T) {
	t.Parallel()
	s := managertest.NewSiteAtFormat(t, 1)
	s.AddHosts(1)
	if host := s.AwaitPhase("h1", api.HostAvailable); len(host.Labels)+len(host.Status.Facts.Disks) > 0 {
		t.Errorf("at format 1 the host has %v and %+v", host.Labels, host.Status.Facts)
	}
	s.RaiseFormat()
	host := s.AwaitHost("h1", "has its labels", func(h *api.Host) bool { return h.Labels[api.LabelDisks] == "1" })

	_, err := s.Hosts().Patch(t.Context(), "h1", types.MergePatchType, []byte(`{"metadata":{"labels":{"muster.dev/accelerators":"8"}}}`), metav1.PatchOptions{})
	wantError(t, err, "Muster sets this label")
	bare := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "h1", Labels: map[string]string{"rack": "r1"}}}
	if bare, err = s.Hosts().Update(t.Context(), bare, metav1.UpdateOptions{}); err != nil || bare.Labels[api.LabelModel] != "simulated" || bare.Labels["rack"] != "r1" {
		t.Errorf("an update without the labels gave %v, %v", bare.Labels, err)
	}
	saved := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "copy", Labels: host.Labels}}
	if saved, err = s.Hosts().Create(t.Context(), saved, metav1.CreateOptions{}); err != nil || len(saved.Labels) > 0 {
		t.Errorf("a new Host with the labels gave %v, %v", saved.Labels, err)
	}

	group := api.HostGroup{
		Count: 1, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{api.LabelDiskType: "hdd"}}, Spread: &api.Spread{Key: api.LabelModel},
	}
	_, err = s.Clusters(metav1.NamespaceDefault).Create(t.Context(), &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: api.ClusterSpec{ControlPlane: group}}, metav1.CreateOptions{})
	s.Must(err)
	s.AwaitReason("shop", api.ReasonUnschedulable)
	s.PatchSpec("shop", `{"controlPlane":{"selector":{"matchLabels":{"muster.dev/disk-type":"ssd"}}}}`)
	s.AwaitPhase("h1", api.HostClaimed)
}
