package hostos

import (
	"context"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// Binary is the agent's own program.
type Binary interface {
	// Outcome returns how the last upgrade ended, or nil.
	Outcome() *api.HostUpgrade
	// Prepare fetches what an order names, and reports whether to Try it. If not, Outcome says why, unless ctx has ended.
	Prepare(ctx context.Context, order protocol.AgentUpgrade, manager Manager) bool
	// Try runs the new binary in the place of this agent, which has stopped working, and keeps it if a manager welcomes it.
	// The agent then starts afresh as whichever binary won: on a real host inside Try, and else after it.
	Try(ctx context.Context, order protocol.AgentUpgrade) error
	// Welcomed says that a manager has accepted this agent, or why the manager cannot direct it.
	Welcomed(skew string)
}
