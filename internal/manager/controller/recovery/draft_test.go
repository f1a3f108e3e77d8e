package recovery_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/record"
)

// substance is what an accepted cluster must have as it had before the store was lost.
func (s site) substance(cluster *api.Cluster) (lines []string) {
	allocation := record.AllocationFor(s.Records(), cluster)
	for _, c := range allocation.Claims {
		lines = append(lines, fmt.Sprint(c.Host, c.UID, c.Group, c.IsLeaving(), c.IsWiping(), c.PodCIDRs, c.Runs, c.EtcdPhase(), c.EtcdData))
	}
	return append(lines, fmt.Sprint(allocation.Version, allocation.Step))
}

func TestAcceptingSendsNoHostBack(t *testing.T) {
	t.Parallel()
	const upgrade, grow = `{"version": "v1.35.0"}`, `{"controlPlane": {"count": 5}}`
	for name, c := range map[string]struct {
		change func(site)
		// first is what the operator must do first, and refusal what they are told until then.
		first   func(site)
		refusal string
	}{
		"an upgrade": {
			func(s site) { s.AddRelease("v1.35.0"); s.PatchSpec("shop", upgrade) },
			func(s site) { s.AddRelease("v1.35.0") }, "muster release add v1.35.0",
		},
		"a larger control plane": {
			func(s site) { s.PatchSpec("shop", grow) },
			func(s site) { s.PatchSpec("shop", grow) }, "control-plane runs 5 hosts",
		},
		"a dead steward that was replaced": {change: func(s site) {
			s.machines["h1"].Kill()
			s.Must(s.ReplaceHost(s.T.Context(), "h1"))
			s.AwaitPhase("h1", api.HostQuarantined)
		}},
		"a rebuilt etcd": {change: func(s site) {
			s.machines["h1"].Kill()
			s.machines["h3"].Kill()
			s.Eventually("quorum is lost", func() error {
				return s.RestoreCluster(s.T.Context(), "default", "shop", api.RestoreRequest{Member: "h2"})
			})
			s.machines["h1"].Start()
			s.machines["h3"].Start()
			s.Eventually("the members have new data", func() error {
				for allocation := range record.Allocations.All(s.Records()) {
					if record.OrdersOf(s.Records(), allocation).Restore != nil || slices.ContainsFunc(allocation.Claims, func(m record.Claim) bool { return m.EtcdPhase() != lifecycle.EtcdVoting || m.EtcdData == 0 }) {
						return fmt.Errorf("they are %+v", allocation.Claims)
					}
				}
				return nil
			})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 5)
			s.CreateCluster("shop", 3, 0)
			s.AwaitReason("shop", api.ReasonReady)
			saved := s.backUp()
			c.change(s)
			cluster, _ := s.AwaitReason("shop", api.ReasonReady)
			before, hosts := s.substance(cluster), s.HostsOf("shop")

			s.restore(saved)
			s.Eventually("all live hosts have reported", func() error {
				if unheard := record.Unheard(s.Records()); slices.ContainsFunc(unheard, func(host string) bool { return s.machines[host].Running() != "" }) {
					return fmt.Errorf("not %v", unheard)
				}
				return nil
			})
			s.resume()
			s.AwaitReason("shop", api.ReasonFrozen)
			if c.first != nil {
				s.wantWords(fmt.Sprint(s.AcceptCluster(t.Context(), "default", "shop")), c.refusal)
				c.first(s)
			}
			s.Must(s.AcceptCluster(t.Context(), "default", "shop"))
			s.AwaitReason("shop", api.ReasonReady)
			after := s.substance(cluster)
			if record.IsUnverified(s.Records(), "h1") {
				// The store knows of no order to wipe the host that left, so it has no claim at all.
				before, hosts = before[1:], hosts[1:]
			}
			if !reflect.DeepEqual(before, after) {
				t.Errorf("the cluster was\n%q\nand is\n%q", before, after)
			}
			s.CheckStore(len(hosts))
		})
	}
}

func TestAClusterWhoseWholeControlPlaneIsNewIsNotAccepted(t *testing.T) {
	s := newSite(t, 2)
	s.ready("shop", 0)
	saved := s.backUp()
	s.Must(s.ReplaceHost(t.Context(), "h1"))
	s.AwaitPhase("h2", api.HostClaimed)
	s.AwaitPhase("h1", api.HostAvailable)

	s.restore(saved)
	s.awaitReview(difference(api.ChangedCluster, "default/shop", "h1", "h2"))
	s.resume()
	s.wantWords(fmt.Sprint(s.AcceptCluster(t.Context(), "default", "shop")), "names h2: restore a later backup")
	s.wantRunning("shop", []string{"h2"})
	if host, err := s.Hosts().Get(t.Context(), "h2", metav1.GetOptions{}); err != nil || host.Status.Claim != nil {
		t.Errorf("h2 is %+v (%v)", host.Status, err)
	}
}
