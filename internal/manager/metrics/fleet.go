package metrics

import (
	"cmp"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func ofCluster(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("muster_cluster_"+name, help, append([]string{"tenant", "cluster"}, labels...), nil)
}

var (
	clusterInfo       = ofCluster("info", "1, with what the cluster runs.", "version", "template", "revision")
	clusterCondition  = ofCluster("condition", "1 for the status and the reason that each of the cluster's conditions has.", "condition", "status", "reason")
	certificateExpiry = ofCluster("certificate_expiry_timestamp_seconds", "When the first certificate of the cluster's programs expires.")
	authorityExpiry   = ofCluster("ca_expiry_timestamp_seconds", "When the cluster's CA expires.")
	lastSnapshot      = ofCluster("last_snapshot_timestamp_seconds", "When the cluster's newest snapshot was taken. It is absent without one.")
	tenantUse         = prometheus.NewDesc("muster_tenant_used", "What a Tenant uses.", []string{"tenant", "resource"}, nil)
	tenantLimit       = prometheus.NewDesc("muster_tenant_limit", "What a Tenant may use. It is absent where there is no limit.", []string{"tenant", "resource"}, nil)
	templateCondition = prometheus.NewDesc("muster_template_condition", "1 for the status and the reason that each of the template's conditions has.", []string{"template", "condition", "status", "reason"}, nil)
)

// fleet has the series of each cluster, tenant and template.
type fleet struct{ snapshot func() *store.Snapshot }

func (fleet) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{clusterInfo, clusterCondition, certificateExpiry, authorityExpiry, lastSnapshot, tenantUse, tenantLimit, templateCondition} {
		out <- desc
	}
}

func (f fleet) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	view, newest := f.snapshot(), map[string]time.Time{}
	for snapshot := range record.Snapshots.All(view) {
		if taken := snapshot.CreationTimestamp.Time; taken.After(newest[snapshot.Status.ClusterUID]) {
			newest[snapshot.Status.ClusterUID] = taken
		}
	}
	for cluster := range record.Clusters.All(view) {
		status, revision := &cluster.Status, ""
		if status.Template != nil {
			revision = strconv.FormatInt(status.Template.Revision, 10)
		}
		gauge(clusterInfo, 1, cluster.Namespace, cluster.Name, status.Version, cluster.Spec.Template, revision)
		for _, c := range status.Conditions {
			gauge(clusterCondition, 1, cluster.Namespace, cluster.Name, c.Type, string(c.Status), c.Reason)
		}
		certificates := cmp.Or(status.Certificates, &api.CertificatesStatus{})
		for desc, at := range map[*prometheus.Desc]time.Time{certificateExpiry: certificates.Expires.Time, authorityExpiry: certificates.AuthorityExpires.Time, lastSnapshot: newest[string(cluster.UID)]} {
			if !at.IsZero() {
				gauge(desc, at.Unix(), cluster.Namespace, cluster.Name)
			}
		}
	}
	for tenant := range record.Tenants.All(view) {
		used := view.Usage(tenant.Name)
		share := record.ShareOf(tenant, used)
		for resource, amounts := range map[string][2]int64{
			"hosts":     {int64(tenant.Status.Hosts), int64(ptr.Deref(tenant.Spec.MaxHosts, -1))},
			"addresses": {int64(tenant.Status.Addresses), int64(ptr.Deref(tenant.Spec.MaxAddresses, api.DefaultMaxAddresses))},
			"objects":   {used.Objects, share.Objects}, "bytes": {used.Bytes, share.Bytes}, "snapshot_bytes": {used.FileBytes, share.FileBytes},
		} {
			if gauge(tenantUse, amounts[0], tenant.Name, resource); amounts[1] >= 0 {
				gauge(tenantLimit, amounts[1], tenant.Name, resource)
			}
		}
	}
	for template := range record.Templates.All(view) {
		for _, c := range template.Status.Conditions {
			gauge(templateCondition, 1, template.Name, c.Type, string(c.Status), c.Reason)
		}
	}
}
