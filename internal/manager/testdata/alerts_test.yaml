rule_files: [../../../deploy/prometheus/alerts.yaml]
tests:
  # Two managers report each thing, and it alerts once.
  - interval: 1m
    input_series:
      - {series: 'muster_leader{instance="m1"}', values: 1x120}
      - {series: 'muster_leader{instance="m2"}', values: 0x120}
      - {series: 'muster_cluster_condition{instance="m1", tenant="shop", cluster="web", condition="Ready", status="False", reason="HostSilent"}', values: 1x120}
      - {series: 'muster_cluster_condition{instance="m2", tenant="shop", cluster="web", condition="Ready", status="False", reason="HostSilent"}', values: 1x120}
      - {series: 'muster_cluster_condition{instance="m1", tenant="shop", cluster="web", condition="CertificatesValid", status="False"}', values: 1x120}
      - {series: 'muster_cluster_certificate_expiry_timestamp_seconds{instance="m1", tenant="shop", cluster="web"}', values: 86400x120}
      - {series: 'muster_cluster_condition{instance="m1", tenant="shop", cluster="well", condition="Ready", status="True"}', values: 1x120}
      - {series: 'muster_cluster_certificate_expiry_timestamp_seconds{instance="m1", tenant="shop", cluster="well"}', values: 86400x120}
      - {series: 'muster_template_condition{instance="m1", template="standard", condition="Stalled", status="True"}', values: 1x120}
      - {series: 'muster_tenant_used{instance="m1", tenant="shop", resource="hosts"}', values: 10x120}
      - {series: 'muster_tenant_limit{instance="m1", tenant="shop", resource="hosts"}', values: 10x120}
      - {series: 'muster_tenant_used{instance="m1", tenant="shop", resource="objects"}', values: 10x120}
      - {series: 'muster_tenant_limit{instance="m1", tenant="shop", resource="objects"}', values: 2000x120}
    promql_expr_test:
      - expr: sum by (alertname, cluster, resource) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="MusterClusterNotReady", cluster="web"}', value: 1}
          - {labels: '{alertname="MusterClusterNeedsAttention", cluster="web"}', value: 1}
          - {labels: '{alertname="MusterCertificatesExpire", cluster="web"}', value: 1}
          - {labels: '{alertname="MusterRolloutHalted"}', value: 1}
          - {labels: '{alertname="MusterTenantNearLimit", resource="hosts"}', value: 1}
  # Nothing is scraped.
  - interval: 1m
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MusterHasNoLeader"}', value: 1}
