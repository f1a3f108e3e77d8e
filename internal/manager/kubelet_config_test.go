package manager_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/protocol"
)

func TestKubeletSettingsAreCheckedAndReachTheirGroup(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	var given atomic.Value
	s.AddHosts(1)["h1"].OnPlan(func(node *protocol.Node) string {
		if config := node.Options[protocol.TierNode].Kubelet.Config; config != nil {
			given.Store(string(config.Raw))
		}
		return ""
	})
	s.CreateCluster("shop", 1, 0)
	for config, fault := range map[string]string{
		`{"memorySwap": {"swapBehaviour": "x"}}`:                      "config.memorySwap.swapBehaviour: Forbidden: a KubeletConfiguration has no such field",
		`{"Authorization": {}}`:                                       "no such field",
		`{"imageMaximumGCAge": "7d"}`:                                 "write 168h",
		`{"reservedMemory": [{"limits": {"memory": "1e-99999999"}}]}`: "reservedMemory[0].limits[memory]",
	} {
		wantPart(t, tryPatch(s, `{"controlPlane": {"kubelet": {"config": `+config+`}}}`), fault)
	}
	s.PatchSpec("shop", `{"controlPlane": {"kubelet": {"config": {"seccompDefault": true, "memoryThrottlingFactor": 0.8}}}}`)
	s.Eventually("the host has the settings", func() error {
		if given.Load() != `{"memoryThrottlingFactor":0.8,"seccompDefault":true}` {
			return fmt.Errorf("it has %v", given.Load())
		}
		return nil
	})
}

func TestRuntimeHandlersWaitForAnAgentThatKnowsThem(t *testing.T) {
	s := newTrustSite(t)
	s.setOutdated(s.plane, true)
	s.PatchSpec("shop", `{"controlPlane": {"runtimeHandlers": [{"name": "crun"}]}}`)
	awaitWords(s.Site, api.ClusterRolledOut, "the agent of "+s.plane+" is too old", "muster upgrade agents")
	s.setOutdated(s.plane, false)
	s.Eventually("the host has the handler", func() error {
		if options := plan.ForHost(s.Records(), s.plane).Node.Options[protocol.TierNode]; len(options.RuntimeHandlers) != 1 {
			return fmt.Errorf("it has %+v", options)
		}
		return nil
	})
}
