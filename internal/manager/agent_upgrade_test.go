package manager_test

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/managertest"
)

// upgradeAgentsTo uploads what a simulated host takes for a binary: "muster VERSION" starts, and other text does not.
func upgradeAgentsTo(s *managertest.Site, architecture, content string) error {
	binary := api.AgentBinary{Architecture: architecture, Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))), Version: strings.TrimPrefix(content, "muster ")}
	s.Must(s.PutFile(s.T.Context(), binary.Digest, strings.NewReader(content)))
	_, err := s.UpgradeAgents(s.T.Context(), api.AgentUpgradeRequest{Binaries: []api.AgentBinary{binary}, AtOnce: 3})
	return err
}

func awaitAgentUpgrade(s *managertest.Site, state api.AgentUpgradeState, upgraded int, words string) {
	s.T.Helper()
	s.Eventually("the upgrade is "+string(state), func() error {
		upgrade, err := s.AgentUpgrade(s.T.Context())
		if err == nil && (upgrade.State != state || upgrade.Upgraded != upgraded || !strings.Contains(upgrade.Message, words)) {
			err = fmt.Errorf("it is %+v", upgrade)
		}
		return err
	})
}

func TestAgentUpgradeStopsAtAFailureAndWaitsForSilentAndPausedHosts(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(8)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	_, err := s.UpgradeAgents(t.Context(), api.AgentUpgradeRequest{AtOnce: -1, Binaries: []api.AgentBinary{{Architecture: "amd64", Digest: "x"}}})
	failsSaying(t, err, `choose from 1 to 500. Also, the manager lacks the file "x"`)

	s.Must(upgradeAgentsTo(s, map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH], "muster v1.0.0"))
	awaitAgentUpgrade(s, api.AgentUpgradeDone, 0, "no --binary was given for the architecture of h1, h2")

	s.Must(upgradeAgentsTo(s, runtime.GOARCH, "rubbish"))
	awaitAgentUpgrade(s, api.AgentUpgradeStopped, 0, "kept its old agent: the new binary does not start")
	hosts, err := s.Hosts().List(t.Context(), metav1.ListOptions{})
	s.Must(err)
	var tried []api.Host
	for _, host := range hosts.Items {
		if host.Status.Upgrade != nil {
			tried = append(tried, host)
		}
	}
	if len(tried) != 1 || tried[0].Status.Claim != nil {
		t.Fatalf("one idle host should have been tried, and these were: %+v", tried)
	}

	silent := tried[0].Name
	machines[silent].StopAgent()
	s.AwaitHost(silent, "is silent", func(h *api.Host) bool { return !managertest.IsConnected(h) })
	s.PatchSpec("shop", `{"paused": true}`)
	s.SetFrozen(true)
	s.Must(upgradeAgentsTo(s, runtime.GOARCH, "muster v1.0.0"))
	awaitAgentUpgrade(s, api.AgentUpgradeWaiting, 0, "once the restored site has resumed")
	s.SetFrozen(false)
	s.StopManager()
	s.StartManager()
	awaitAgentUpgrade(s, api.AgentUpgradeWaiting, 5, silent+" will follow on answering again; "+strings.Join(s.HostsOf("shop"), ", ")+" will follow once their cluster")
	machines[silent].Start()
	s.PatchSpec("shop", `{"paused": false}`)
	awaitAgentUpgrade(s, api.AgentUpgradeDone, 8, "")
	for name := range machines {
		s.AwaitHost(name, "runs the new version", func(h *api.Host) bool { return h.Status.Facts.AgentVersion == "v1.0.0" })
	}
}

func TestAnAgentOutsideTheSkewGetsOnlyItsUpgrade(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machine := s.AddHosts(1)["h1"]
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	s.StopManager()
	machine.SetAgentVersion("v1.2.9")
	s.First.Configure = func(config *manager.Config) { config.Version = "v1.5.0" }
	s.StartManager()

	s.PatchSpec("shop", `{"certificates": {"lifetime": "1h"}}`)
	if _, message := s.AwaitReason("shop", api.ReasonHostFailing); !strings.Contains(message, "agent v1.2.9 is more than 2 minor versions older") {
		t.Errorf("the cluster says %q", message)
	}
	if machine.Running() != "default/shop" {
		t.Error("the host stopped running its cluster")
	}
	failsSaying(t, upgradeAgentsTo(s, runtime.GOARCH, "muster v1.6.0"), "upgrade the managers first")
	s.Must(upgradeAgentsTo(s, runtime.GOARCH, "muster v1.3.0"))
	s.AwaitReason("shop", api.ReasonReady)
}
