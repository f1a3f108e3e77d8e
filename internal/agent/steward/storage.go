package steward

import (
	"context"

	"github.com/muster/muster/internal/agent/volumes"
)

func (s *steward) provideVolumes(ctx context.Context) error {
	// A burst of claims is spread over passes, so that the steward's other work goes on.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	inside := s.node.Steward.Inside
	cluster := volumes.Cluster{WantsClass: !inside.NoLocalStorage, Nodes: s.nodes.byName(), HostClaims: map[string]bool{}}
	for _, host := range inside.Hosts {
		cluster.HostClaims[host.Claim] = true
	}
	return s.volumes.Pass(ctx, cluster)
}
