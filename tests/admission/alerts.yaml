# Cases for `promtool test rules`. The pool "calm" is beside each troubled one, and must never fire.
rule_files: [../../charts/machineid/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'machineid_active{pod="a"}', values: 1x60}
      - {series: 'machineid_active{pod="b"}', values: 0x60}
      - {series: 'machineid_capacity{pool="calm"}', values: 100x60}
      - {series: 'machineid_capacity{pool="full"}', values: 100x60}
      - {series: 'machineid_ids{pool="calm", state="available"}', values: 10x60}
      - {series: 'machineid_ids{pool="calm", state="quarantined"}', values: 1x60}
      - {series: 'machineid_ids{pool="full", state="available"}', values: 9x60}
      - {series: 'machineid_waiting_pods{pool="calm"}', values: 3x2 0x58}
      - {series: 'machineid_waiting_pods{pool="full"}', values: 3x60}
      - {series: 'machineid_pool_ready{pool="calm"}', values: 0x6 1x54}
      - {series: 'machineid_pool_ready{pool="broken"}', values: 0x60}
      - {series: 'machineid_inconsistencies{pool="calm"}', values: 0x60}
      - {series: 'machineid_inconsistencies{pool="broken"}', values: 1x60}
      - {series: 'machineid_oldest_quarantine_seconds{pool="calm"}', values: 300x60}
      - {series: 'machineid_oldest_quarantine_seconds{pool="stuck"}', values: 3000+60x60}
      - {series: 'machineid_webhook_certificate_expiry_timestamp_seconds{pod="a"}', values: 7776000x60}
      - {series: 'machineid_webhook_certificate_expiry_timestamp_seconds{pod="starting"}', values: 0x60}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, pool) (ALERTS{alertstate="firing"})', eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MachineIdPoolNearlyFull", pool="full"}', value: 1}
          - {labels: '{alertname="MachineIdPodsWaiting", pool="full"}', value: 1}
          - {labels: '{alertname="MachineIdPoolNotReady", pool="broken"}', value: 1}
          - {labels: '{alertname="MachineIdInconsistent", pool="broken"}', value: 1}
          - {labels: '{alertname="MachineIdLongQuarantine", pool="stuck"}', value: 1}

  # A handover, then only standbys, then no replica at all.
  - interval: 1m
    input_series:
      - {series: 'machineid_active{pod="a"}', values: 1 0 1 1 0x5 stale}
      - {series: 'machineid_webhook_certificate_expiry_timestamp_seconds{pod="a"}', values: 86400x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - expr: *firing
        eval_time: 7m
        exp_samples: [{labels: '{alertname="MachineIdNoActive"}', value: 1}]
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MachineIdNoActive"}', value: 1}
          - {labels: '{alertname="MachineIdCertificateExpiring"}', value: 1}

  # A conflict under a long-standing active, and one that a new active counts before its first scrape.
  - interval: 1m
    input_series:
      - {series: 'machineid_active{pod="a"}', values: 1x60}
      - {series: 'machineid_conflicts_total{pool="calm"}', values: 0x60}
      - {series: 'machineid_conflicts_total{pool="old"}', values: 0x20 1x40}
      - {series: 'machineid_conflicts_total{pool="new"}', values: _x20 1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="MachineIdConflict", pool="old"}', value: 1}
          - {labels: '{alertname="MachineIdConflict", pool="new"}', value: 1}
      - {expr: *firing, eval_time: 50m, exp_samples: []}

  # Every replica exports the spares, and the pool has one alert until they are moved to their pods' leases.
  - interval: 1m
    input_series:
      - {series: 'machineid_active{pod="a"}', values: 1x20}
      - {series: 'machineid_spares_taken{pool="calm", pod="a"}', values: 0x20}
      - {series: 'machineid_spares_taken{pool="cut-off", pod="a"}', values: 0x4 2x5 0x10}
      - {series: 'machineid_spares_taken{pool="cut-off", pod="b"}', values: 0x4 2x5 0x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="MachineIdSparesInUse", pool="cut-off"}', value: 1}]
      - {expr: *firing, eval_time: 15m, exp_samples: []}
