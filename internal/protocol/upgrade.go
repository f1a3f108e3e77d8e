package protocol

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

// AgentUpgrade orders an agent to replace its own binary. Agents of every version must understand it,
// since it is what brings one back within the skew.
type AgentUpgrade struct {
	// Order names the upgrade. An agent that has failed at an order does not try it again.
	Order  string `json:"order"`
	Digest string `json:"digest"`
	// Trial is how long the new binary has to be welcomed by a manager.
	Trial time.Duration `json:"trial"`
}

// MinorsBehind is how many minor versions an agent may be older than its manager.
const MinorsBehind = 2

// VersionSkew says why a manager cannot direct an agent, or returns "". Builds that are not of a release are not judged.
func VersionSkew(manager, agent string) string {
	ours, theirs := releaseOf(manager), releaseOf(agent)
	switch {
	case ours == nil || theirs == nil:
		return ""
	case theirs.Major() > ours.Major() || theirs.Major() == ours.Major() && theirs.Minor() > ours.Minor():
		return fmt.Sprintf("agent %s is newer than manager %s; upgrade the managers first", agent, manager)
	case theirs.Major() < ours.Major() || theirs.Minor()+MinorsBehind < ours.Minor():
		return fmt.Sprintf("agent %s is more than %d minor versions older than manager %s; have an administrator run `muster upgrade agents` with a newer binary", agent, MinorsBehind, manager)
	}
	return ""
}

func releaseOf(text string) *version.Version {
	parsed, err := version.ParseSemantic(text)
	if err != nil || parsed.Major()+parsed.Minor()+parsed.Patch() == 0 {
		return nil
	}
	return parsed
}
