package jumphost_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/protocol"
)

func TestARebootThatCostsTheQuorumMustBeForced(t *testing.T) {
	s := managertest.NewSite(t)
	jump := agent.JumpManager{DataDir: s.AddHosts(1)["h1"].Config.DataDir, Log: slog.New(slog.DiscardHandler)}
	s.CreateCluster("shop", 1, 0)
	s.PatchSpec("shop", `{"jumpHost":{"authorizedKeys":["`+publicKey+`"]}}`)
	s.AwaitReason("shop", api.ReasonReady)
	power, _ := addBMC(s, "h1")

	_, err := jump.Reboot(t.Context(), protocol.Reboot{Host: "h1", Key: key})
	if err == nil || !strings.Contains(err.Error(), "only etcd member") || power.cuts.Load() != 0 {
		t.Fatalf("got %v, and %d cuts", err, power.cuts.Load())
	}
	_, err = jump.Reboot(t.Context(), protocol.Reboot{Host: "h1", Key: key, Force: true})
	if s.Must(err); power.cuts.Load() != 1 {
		t.Errorf("the power was cut %d times", power.cuts.Load())
	}
}
