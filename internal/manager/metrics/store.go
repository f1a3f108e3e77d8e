package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster/muster/internal/manager/store"
)

// roomGauges say how full the store is.
func roomGauges(snapshot func() *store.Snapshot) []prometheus.Collector {
	gauge := func(name, help string, value func(store.Room) int64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value(snapshot().Room())) })
	}
	return []prometheus.Collector{
		gauge("muster_store_records_bytes", "What the site's records take in the store.", func(r store.Room) int64 { return r.Stored }),
		gauge("muster_store_records_limit_bytes", "What they may take before growth is refused.", func(r store.Room) int64 { return r.Capacity }),
		gauge("muster_store_used_bytes", "What etcd has in use, with its history; 0 for Consul.", func(r store.Room) int64 { return r.InUse }),
		gauge("muster_store_quota_bytes", "The store's quota.", func(r store.Room) int64 { return r.Quota }),
		gauge("muster_store_full", "1 while the store refuses what adds to it.", func(r store.Room) int64 {
			if r.IsShort() {
				return 1
			}
			return 0
		}),
	}
}
