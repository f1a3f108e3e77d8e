package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

var (
	revision  = prometheus.NewDesc("muster_store_revision", "The last revision of the store that this manager has seen.", nil, nil)
	commits   = prometheus.NewDesc("muster_store_commits_total", "Commits that this manager has made.", nil, nil)
	conflicts = prometheus.NewDesc("muster_store_conflicts_total", "Decisions that were made again, since what they had read had changed.", nil, nil)
	auditLost = prometheus.NewDesc("muster_audit_lost_total", "Requests that the audit log could not record.", nil, nil)
	panics    = prometheus.NewDesc("muster_panics_total", "Panics that failed one piece of work and left the manager running.", []string{"in"}, nil)
	hosts     = prometheus.NewDesc("muster_hosts", "The site's hosts.", []string{"phase"}, nil)
	clusters  = prometheus.NewDesc("muster_clusters", "The site's clusters, once for each condition.", []string{"condition", "status"}, nil)
	etcdShare = prometheus.NewDesc("muster_cluster_etcd_quota_max_ratio", "The largest share of its quota that any cluster's etcd takes.", nil, nil)
	agents    = prometheus.NewDesc("muster_agents_connected", "Agents that have their stream to this manager.", nil, nil)
	members   = prometheus.NewDesc("muster_members", "The site's live managers.", nil, nil)
	leader    = prometheus.NewDesc("muster_leader", "1 if this manager leads.", nil, nil)
	backups   = prometheus.NewDesc("muster_site_backups", "1 if the SiteConfig's condition is true.", []string{"condition"}, nil)
)

// site computes its metrics from one snapshot at each scrape, so they cost nothing in between and cannot drift.
type site struct{ Sources }

func (s site) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(s, out) }

func (s site) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	view := s.Snapshot()
	gauge(revision, float64(view.Revision()))
	out <- prometheus.MustNewConstMetric(commits, prometheus.CounterValue, float64(s.Commits()))
	out <- prometheus.MustNewConstMetric(conflicts, prometheus.CounterValue, float64(s.Conflicts()))
	out <- prometheus.MustNewConstMetric(auditLost, prometheus.CounterValue, float64(s.AuditLost()))
	for in, count := range s.Panics {
		out <- prometheus.MustNewConstMetric(panics, prometheus.CounterValue, float64(count()), in)
	}

	phases := map[api.HostPhase]float64{
		api.HostDiscovered: 0, api.HostPending: 0, api.HostErasing: 0, api.HostInstalling: 0, api.HostAvailable: 0, api.HostClaimed: 0, api.HostWiping: 0, api.HostQuarantined: 0,
	}
	var live, leads float64
	for host := range record.Hosts.All(view) {
		phases[host.Status.Phase]++
	}
	for phase, count := range phases {
		gauge(hosts, count, string(phase))
	}
	for _, condition := range []string{api.ClusterReady, api.ClusterRolledOut, api.ClusterCertificatesValid, api.ClusterEtcdHasRoom} {
		for status, count := range clustersBy(view, condition) {
			gauge(clusters, count, condition, string(status))
		}
	}
	var fullest float64
	for seen := range record.Observations.All(view) {
		if etcd := seen.Report.Etcd; etcd != nil && etcd.Space != nil {
			fullest = max(fullest, etcd.Space.Share())
		}
	}
	gauge(etcdShare, fullest)
	for range record.Members.All(view) {
		live++
	}
	if s.Leader() {
		leads = 1
	}
	conditions := backup.Status(view).Conditions
	for _, condition := range []string{api.SiteBackedUp, api.SiteCopiedOffSite} {
		var holds float64
		if meta.IsStatusConditionTrue(conditions, condition) {
			holds = 1
		}
		gauge(backups, holds, condition)
	}
	gauge(agents, float64(s.Connected()))
	gauge(members, live)
	gauge(leader, leads)
}

func clustersBy(view store.View, condition string) map[metav1.ConditionStatus]float64 {
	counts := map[metav1.ConditionStatus]float64{metav1.ConditionTrue: 0, metav1.ConditionFalse: 0, metav1.ConditionUnknown: 0}
	for cluster := range record.Clusters.All(view) {
		status := metav1.ConditionUnknown
		if found := meta.FindStatusCondition(cluster.Status.Conditions, condition); found != nil {
			status = found.Status
		}
		counts[status]++
	}
	return counts
}
