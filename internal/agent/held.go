package agent

import "github.com/muster/muster/internal/protocol"

// Held returns the plan that the agent with this data directory follows, or nil. The agent may be running.
func Held(dataDir string) (*protocol.Node, error) {
	saved, err := loadState(dataDir)
	return saved.Node, err
}
