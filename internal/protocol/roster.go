package protocol

import (
	"time"

	"github.com/muster/muster/api"
)

// ManagersPath streams a Roster, one a line: at once, and again whenever it changes. In between, an empty line
// every RosterBeat shows that the manager is alive. It is open to anyone, so that a front door holds no credential.
const ManagersPath = api.ActionPrefix + "/managers"

// FollowsRotations is the query parameter by which a front door says that it still knows the managers after their CA is replaced.
const FollowsRotations = "followsRotations"

// RosterBeat is the longest that a running manager stays silent on ManagersPath.
const RosterBeat = 250 * time.Millisecond

// Roster is what one manager knows of them all.
type Roster struct {
	// Members are the addresses, as host:port, of the managers that are registered.
	Members []string `json:"members"`
	// Ready is false while this manager cannot reach the store. Members may then be out of date.
	Ready bool `json:"ready"`
}
