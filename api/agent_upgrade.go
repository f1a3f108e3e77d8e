package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AgentBinary is a build of Muster that has been uploaded to the managers.
// +kubebuilder:object:generate=false
type AgentBinary struct {
	Architecture string `json:"architecture"`
	Digest       string `json:"digest"`
	// Version is empty where the build does not say.
	Version string `json:"version,omitempty"`
}

// AgentUpgradeRequest asks for Muster's binary to be replaced on every enrolled host.
// +kubebuilder:object:generate=false
type AgentUpgradeRequest struct {
	// Binaries has at most one for each architecture. Hosts of any other are left alone.
	Binaries []AgentBinary `json:"binaries"`
	// AtOnce is how many hosts are upgraded at a time, once one of their architecture has been; by default 5.
	AtOnce int `json:"atOnce,omitempty"`
	// Trial is how long a new agent has to reach a manager before its host falls back; by default a minute.
	Trial metav1.Duration `json:"trial,omitzero"`
}

// AgentUpgradeState is where an upgrade of the agents stands.
type AgentUpgradeState string

// The states of an upgrade.
const (
	AgentUpgradeRunning AgentUpgradeState = "Running"
	// AgentUpgradeWaiting means that the hosts that are left are silent, paused or frozen. Each is upgraded when that ends.
	AgentUpgradeWaiting AgentUpgradeState = "Waiting"
	// AgentUpgradeStopped means that a host failed, or that the upgrade was cancelled.
	AgentUpgradeStopped AgentUpgradeState = "Stopped"
	AgentUpgradeDone    AgentUpgradeState = "Done"
)

// AgentUpgrade is the site's last upgrade of its agents.
// +kubebuilder:object:generate=false
type AgentUpgrade struct {
	ID       string            `json:"id"`
	Binaries []AgentBinary     `json:"binaries"`
	State    AgentUpgradeState `json:"state"`
	// Upgraded of Hosts run the new binary. Hosts without one for their architecture are in neither.
	Hosts    int `json:"hosts"`
	Upgraded int `json:"upgraded"`
	// Message says what is happening, or what blocks and what to do about it.
	Message string `json:"message"`
}
