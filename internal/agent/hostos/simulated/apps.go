package simulated

import "github.com/muster/muster/internal/protocol"

func observeApps(*protocol.Node) []protocol.AppReport { return nil }
