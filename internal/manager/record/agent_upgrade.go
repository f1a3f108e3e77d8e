package record

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// AgentUpgrades has at most one record, SiteName.
var AgentUpgrades = declare[AgentUpgrade](store.Kind{Name: "agentupgrades"})

// AgentUpgrade is the site's last upgrade of its agents. It is for the Hosts that there were at its CreationTimestamp.
type AgentUpgrade struct {
	metav1.ObjectMeta `json:"metadata"`

	Order    string            `json:"order"`
	Binaries []api.AgentBinary `json:"binaries"`
	AtOnce   int               `json:"atOnce"`
	Trial    time.Duration     `json:"trial"`
	// Trying are the hosts that have the order now.
	Trying []string `json:"trying,omitempty"`
	// Stopped says why no further host gets it. Done is set once none is left to.
	Stopped string `json:"stopped,omitempty"`
	Done    bool   `json:"done,omitempty"`
}

// IsActive reports whether hosts may still get the order. The upgrade may be nil.
func (u *AgentUpgrade) IsActive() bool { return u != nil && !u.Done && u.Stopped == "" }

// DigestFor returns the digest of the binary for an architecture, or "".
func (u *AgentUpgrade) DigestFor(architecture string) string {
	for _, binary := range u.Binaries {
		if binary.Architecture == architecture {
			return binary.Digest
		}
	}
	return ""
}
