package steward

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/agent/volumes"
	"github.com/muster/muster/internal/protocol"
)

func (s *steward) provideVolumes(ctx context.Context) error {
	// A burst of claims is spread over passes, so that the steward's other work goes on.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	inside := s.node.Steward.Inside
	cluster := volumes.Cluster{WantsClass: !inside.NoLocalStorage, Nodes: s.nodesByName(), HostClaims: map[string]bool{}, Closed: s.node.Steward.Orders.Remove}
	for _, host := range inside.Hosts {
		cluster.HostClaims[host.Claim] = true
	}
	return s.volumes.Pass(ctx, cluster, s.writes)
}

// countVolumes finds out which hosts hold data: from the API itself if live is set, and otherwise from the cache.
func (s *steward) countVolumes(ctx context.Context, live bool) (map[string]protocol.TiedVolumes, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	list := s.volumes.Cached
	if live {
		list = s.volumes.Listed
	}
	all, err := list(ctx)
	if err != nil {
		return nil, fmt.Errorf("counting the volumes: %w", err)
	}
	nodes, hosts := s.nodesByName(), map[string]volumes.Holder{}
	for _, peer := range s.node.Peers {
		if marks, isNode := s.node.Steward.Inside.Hosts[peer.Name]; isNode {
			hosts[peer.Name] = volumes.Holder{Claim: marks.Claim, Node: nodes[peer.Name], Departing: peer.Leaving || marks.Kept}
		}
	}
	return volumes.Census(all, hosts), nil
}

// holding returns those of the Nodes to remove that have data which no order has given up.
func (s *steward) holding(ctx context.Context, live bool) (names []string, err error) {
	orders := s.node.Steward.Orders
	atStake := slices.DeleteFunc(slices.Clone(orders.Remove), func(name string) bool { return slices.Contains(orders.Erase, name) })
	if len(atStake) == 0 {
		return nil, nil
	}
	tied, err := s.countVolumes(ctx, live)
	if err != nil {
		return atStake, err
	}
	return slices.DeleteFunc(atStake, func(name string) bool { return tied[s.node.Steward.Inside.Hosts[name].Claim].Count == 0 }), nil
}
