package manager_test

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
)

func TestDeletionProtectionMustBeLiftedByItself(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(2)
	s.CreateCluster("shop", 1, 1)
	s.PatchSpec("shop", `{"deletionProtection": true}`)
	s.AwaitReason("shop", api.ReasonReady)

	clusters := s.Clusters("default")
	patch := func(spec string) error {
		_, err := clusters.Patch(t.Context(), "shop", types.MergePatchType, []byte(`{"spec": `+spec+`}`), metav1.PatchOptions{})
		return err
	}
	for _, err := range []error{
		clusters.Delete(t.Context(), "shop", metav1.DeleteOptions{}),
		clusters.Delete(t.Context(), "shop", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}),
		clusters.Delete(t.Context(), "shop", metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationOrphan)}),
		clusters.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}),
		patch(`{"workers": [{"name": "renamed", "count": 1}]}`),
		patch(`{"workers": null, "deletionProtection": null}`),
	} {
		wantWords(t, fmt.Sprint(err), "deletionProtection is set")
	}
	s.CheckStore(2)
	s.PatchSpec("shop", `{"deletionProtection": false}`)
	s.DeleteCluster("shop")
}

func TestQuarantineLastsUntilAHostIsEnrolledAfresh(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(3)
	s.Must(applyCluster(s, "shop", "controlPlane: {count: 1}, workers: [{name: general, count: 1, standby: 1}], wipe: {policy: quarantine}"))
	s.AwaitReason("shop", api.ReasonReady)
	var standby, worker, plane string
	for name := range machines {
		switch claim := s.AwaitPhase(name, api.HostClaimed).Status.Claim; {
		case claim.Standby:
			standby = name
		case claim.Group == "general":
			worker = name
		default:
			plane = name
		}
	}

	t.Log("the policy outlives the Cluster, for a host that was off")
	machines[worker].Kill()
	s.DeleteCluster("shop")
	machines[worker].Start()
	s.AwaitPhase(standby, api.HostAvailable)
	for _, name := range []string{plane, worker} {
		host := s.AwaitHost(name, "is wiped", func(h *api.Host) bool { return h.Status.Claim == nil })
		wantWords(t, fmt.Sprint(host.Status.Phase, host.Status.Progress), "Quarantined", "muster host enroll")
	}

	t.Log("no cluster gets the hosts, and they count against the tenant")
	s.CreateCluster("next", 1, 1)
	_, why := s.AwaitReason("next", api.ReasonUnschedulable)
	wantWords(t, why, "2 quarantined")
	limitDefault(s, "maxHosts: 2")
	s.CreateCluster("small", 1, 0)
	_, why = s.AwaitReason("small", api.ReasonUnschedulable)
	wantWords(t, why, "holds 2 and may hold 2")
	s.DeleteCluster("small")
	limitDefault(s, "")

	t.Log("a new key ends it")
	token, err := s.CreateToken(t.Context(), api.TokenRequest{Host: plane})
	s.Must(err)
	machines[plane].Kill()
	machines[plane].Config.DataDir, machines[plane].Config.Token = t.TempDir(), token.Token
	machines[plane].Start()
	s.AwaitReason("next", api.ReasonReady)
	if hosts := s.HostsOf("next"); slices.Contains(hosts, worker) {
		t.Errorf("the next cluster has %s, and %s is in quarantine", hosts, worker)
	}
}
