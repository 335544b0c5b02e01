groups:
  - name: machineid
    rules:
      - alert: MachineIdPoolNearlyFull
        expr: max by (pool) (machineid_ids{state="available"}) / max by (pool) (machineid_capacity) < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Less than a tenth of the pool {{ $labels.pool }} is available.
          description: >-
            Run `machineid leases {{ $labels.pool }}` to see who holds the ids.
          runbook: docs/operations.md#machineidpoolnearlyfull
      - alert: MachineIdPodsWaiting
        expr: max by (pool) (machineid_waiting_pods) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pods wait for an id of the pool {{ $labels.pool }}.
          description: >-
            List them with `kubectl get pods -A -l 'machineid.dev/namespace={{ $labels.pool }},!machineid.dev/id'`.
            `kubectl describe pod` then says what each waits for.
          runbook: docs/operations.md#machineidpodswaiting
      - alert: MachineIdNoActive
        expr: absent(machineid_active == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is active, so new pods get no id.
          description: >-
            Run `kubectl get pods -A -l app.kubernetes.io/name=machineid`. If the replicas run,
            `machineid status` shows whether ZooKeeper answers.
          runbook: docs/operations.md#machineidnoactive
      - alert: MachineIdPoolNotReady
        expr: max by (pool) (machineid_pool_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The pool {{ $labels.pool }} is not ready.
          description: >-
            Run `kubectl describe idpool {{ $labels.pool }}`. Its Ready condition gives the reason.
          runbook: docs/operations.md#machineidpoolnotready
      - alert: MachineIdSparesInUse
        expr: max by (pool) (machineid_spares_taken) > 0
        labels: {severity: warning}
        annotations:
          summary: Pods of the pool {{ $labels.pool }} have taken spare ids, because ZooKeeper could not serve.
          description: >-
            Restore ZooKeeper before the spares run out. `machineid status` shows its servers,
            and the metric machineid_spares is how many are left.
          runbook: docs/operations.md#machineidsparesinuse
      - alert: MachineIdLongQuarantine
        expr: max by (pool) (machineid_oldest_quarantine_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: An id of the pool {{ $labels.pool }} has been in quarantine for over an hour.
          description: >-
            Run `machineid leases {{ $labels.pool }}` to see what the id waits for, which is usually a silent node.
            Release no id whose holder may still run.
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
          description: >-
            Run `kubectl describe idpool {{ $labels.pool }}`. Its Conflict event names the id and the holders.
            Then check the data written with that id for duplicate keys.
          runbook: docs/operations.md#machineidconflict
      - alert: MachineIdInconsistent
        expr: max by (pool) (machineid_inconsistencies) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The records of the pool {{ $labels.pool }} need attention.
          description: >-
            Run `machineid check {{ $labels.pool }}`, which lists each finding with its znode.
          runbook: docs/operations.md#machineidinconsistent
      - alert: MachineIdCertificateExpiring
        expr: min(machineid_webhook_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week.
          description: >-
            Read the operator's log, which says why it has no newer certificate.
            With cert-manager, run `kubectl describe certificate -A -l app.kubernetes.io/name=machineid`.
          runbook: docs/operations.md#machineidcertificateexpiring
