package xds

import (
	"crypto/sha256"
	"fmt"
	"net/netip"

	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	cachev3 "github.com/envoyproxy/go-control-plane/pkg/cache/v3"
)

func snapshotOf(services []service, siteRanges []netip.Prefix) *cachev3.Snapshot {
	var clusters, endpoints, listeners []types.Resource
	for _, s := range services {
		clusters, endpoints = append(clusters, s.cluster()), append(endpoints, s.endpoints())
		if s.listen.IsValid() {
			listeners = append(listeners, s.listener(siteRanges))
		}
	}
	snapshot := &cachev3.Snapshot{}
	snapshot.Resources[types.Cluster] = versioned(clusters)
	snapshot.Resources[types.Endpoint] = versioned(endpoints)
	snapshot.Resources[types.Listener] = versioned(listeners)
	return snapshot
}

// versioned names resources after their content, so each type is pushed only when it has changed, and all managers agree.
func versioned(resources []types.Resource) cachev3.Resources {
	digest := sha256.New()
	for _, resource := range resources {
		digest.Write(pack(resource).Value)
	}
	return cachev3.NewResources(fmt.Sprintf("%.8x", digest.Sum(nil)), resources)
}
