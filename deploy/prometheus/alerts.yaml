# Alerts for one site. Every manager reports the whole of it, so each rule takes their maximum.
groups:
  - name: muster-site
    rules:
      - alert: MusterHasNoLeader
        expr: sum(muster_leader) != 1 or absent(muster_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            No manager leads, none is scraped, or one is cut off from the store. Run muster get members.
      - alert: MusterSiteNotBackedUp
        expr: min by (condition) (muster_site_backups) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            The site lacks the condition {{ $labels.condition }}. Run muster describe siteconfig default.
      - alert: MusterHostsQuarantined
        expr: max(muster_hosts{phase="Quarantined"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: >-
            Hosts wait for a wipe or for muster host forget, or could not be erased. Run muster get hosts.
      - alert: MusterRefusesRequests
        expr: sum by (code) (rate(muster_requests_total{code=~"429|503"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Managers answer {{ $labels.code }}: a caller is throttled, or the store does not answer.
      - alert: MusterPanicked
        expr: increase(muster_panics_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            Muster has met a bug. Report it with the stack from the manager's log.
      - alert: MusterAuditLogLost
        expr: increase(muster_audit_lost_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            The audit log's disk is full or broken.
      - alert: MusterRolloutHalted
        expr: max by (template) (muster_template_condition{condition="Stalled", status="True"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Template {{ $labels.template }} does not roll out. Run muster rollout status template/{{ $labels.template }}.
      - alert: MusterTenantNearLimit
        expr: max by (tenant, resource) (muster_tenant_used) / max by (tenant, resource) (muster_tenant_limit > 0) > 0.9
        for: 1h
        labels: {severity: info}
        annotations:
          summary: >-
            Tenant {{ $labels.tenant }} uses over 90% of its {{ $labels.resource }}.
  - name: muster-clusters
    rules:
      - alert: MusterClusterNotReady
        expr: max by (tenant, cluster) (muster_cluster_condition{condition="Ready", status!="True", reason!="Deleting"})
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: >-
            Cluster {{ $labels.tenant }}/{{ $labels.cluster }} is not ready. Run muster describe cluster {{ $labels.cluster }} -n {{ $labels.tenant }}.
      - alert: MusterClusterLostQuorum
        expr: max by (tenant, cluster) (muster_cluster_condition{condition="Quorum", reason="QuorumLost"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            The etcd of cluster {{ $labels.tenant }}/{{ $labels.cluster }} has no majority. Run muster describe cluster {{ $labels.cluster }} -n {{ $labels.tenant }}.
      - alert: MusterClusterStalled
        expr: max by (tenant, cluster) (muster_cluster_condition{condition="Stalled", status="True"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            A change to cluster {{ $labels.tenant }}/{{ $labels.cluster }} needs somebody to act. Run muster describe cluster {{ $labels.cluster }} -n {{ $labels.tenant }}.
      - alert: MusterClusterNeedsAttention
        expr: max by (tenant, cluster, condition) (muster_cluster_condition{condition=~"CertificatesValid|EtcdHasRoom|Repaired|Autoscaled|Announced", status="False"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            Cluster {{ $labels.tenant }}/{{ $labels.cluster }} lacks the condition {{ $labels.condition }}. Run muster describe cluster {{ $labels.cluster }} -n {{ $labels.tenant }}.
      - alert: MusterCertificatesExpire
        expr: min by (tenant, cluster) (muster_cluster_certificate_expiry_timestamp_seconds) - time() < 14 * 86400 and on (tenant, cluster) muster_cluster_condition{condition="CertificatesValid", status="False"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            Certificates of cluster {{ $labels.tenant }}/{{ $labels.cluster }} are not being renewed, and expire within two weeks. Run muster describe cluster {{ $labels.cluster }} -n {{ $labels.tenant }}.
      - alert: MusterSnapshotOverdue
        expr: max by (tenant, cluster) (muster_cluster_condition{condition="BackedUp", status="False", reason!~"Paused|Progressing"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            Cluster {{ $labels.tenant }}/{{ $labels.cluster }} has missed a snapshot. Run muster describe cluster {{ $labels.cluster }} -n {{ $labels.tenant }}.
      - alert: MusterSnapshotOld
        expr: time() - max by (tenant, cluster) (muster_cluster_last_snapshot_timestamp_seconds) > 7 * 86400
        for: 1h
        labels: {severity: info}
        annotations:
          summary: >-
            The newest snapshot of cluster {{ $labels.tenant }}/{{ $labels.cluster }} is over a week old.
