groups:
  - name: machineid
    rules:
      - alert: MachineIdPoolNearlyFull
        expr: max by (pool) (machineid_ids{state="available"}) / max by (pool) (machineid_capacity) < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Less than a tenth of the pool {{ $labels.pool }} is available.
          runbook: docs/operations.md#machineidpoolnearlyfull
      - alert: MachineIdPodsWaiting
        expr: max by (pool) (machineid_waiting_pods) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pods wait for an id of the pool {{ $labels.pool }}.
          runbook: docs/operations.md#machineidpodswaiting
      - alert: MachineIdNoActive
        expr: absent(machineid_active == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is active, so new pods get no id.
          runbook: docs/operations.md#machineidnoactive
      - alert: MachineIdPoolNotReady
        expr: max by (pool) (machineid_pool_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The pool {{ $labels.pool }} is not ready.
          runbook: docs/operations.md#machineidpoolnotready
      - alert: MachineIdLongQuarantine
        expr: max by (pool) (machineid_oldest_quarantine_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: An id of the pool {{ $labels.pool }} has been in quarantine for over an hour.
          runbook: docs/operations.md#machineidlongquarantine
      - alert: MachineIdConflict
        # A new active may count a conflict before its first scrape, and increase() misses that.
        expr: >-
          sum by (pool) (
            increase(machineid_conflicts_total[15m]) > 0
            or (machineid_conflicts_total > 0 unless machineid_conflicts_total offset 15m)
          )
        labels: {severity: critical}
        annotations:
          summary: Two live holders had one id of the pool {{ $labels.pool }}.
          runbook: docs/operations.md#machineidconflict
      - alert: MachineIdInconsistent
        expr: max by (pool) (machineid_inconsistencies) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The records of the pool {{ $labels.pool }} need attention.
          runbook: docs/operations.md#machineidinconsistent
      - alert: MachineIdCertificateExpiring
        expr: min(machineid_webhook_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week.
          runbook: docs/operations.md#machineidcertificateexpiring
