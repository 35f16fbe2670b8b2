# Prometheus loads this as it is. The chart narrows each `fleet` matcher to its own release.
groups:
  - name: evalfleet
    rules:
      - alert: EvalfleetSchedulersDown
        expr: absent(evalfleet_redis_up{fleet=~".*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No scheduler answers Prometheus.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetschedulersdown

      - alert: EvalfleetRedisDown
        expr: max by (fleet) (evalfleet_redis_up{fleet=~".*"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No scheduler can reach Redis.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetredisdown

      - alert: EvalfleetRedisNearlyFull
        expr: >-
          max by (fleet) (
            evalfleet_redis_memory_bytes{fleet=~".*"}
              / (evalfleet_redis_memory_limit_bytes{fleet=~".*"} > 0)
          ) >= 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis uses {{ $value | humanizePercentage }} of its memory.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetredisnearlyfull

      - alert: EvalfleetRedisRefusesWork
        expr: sum by (fleet) (rate(evalfleet_redis_full_refusals_total{fleet=~".*"}[10m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis is full, and new work is refused.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetredisrefuseswork

      - alert: EvalfleetRedisHasNoReplica
        expr: >-
          max by (fleet) (evalfleet_redis_replicas{fleet=~".*"}) == 0
          and max by (fleet) (max_over_time(evalfleet_redis_replicas{fleet=~".*"}[1d])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Redis has lost its last replica.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetredishasnoreplica

      - alert: EvalfleetRedisLostJobs
        expr: sum by (fleet) (rate(evalfleet_job_resubmissions_total{fleet=~".*"}[30m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Redis lost jobs that it had accepted, and may have lost published models.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetredislostjobs

      - alert: EvalfleetBlobsFailing
        expr: >-
          sum by (fleet, cause) (
            rate(evalfleet_blob_errors_total{fleet=~".*", cause="unavailable"}[5m])
            or rate(evalfleet_blob_errors_total{fleet=~".*", cause!="unavailable"}[30m])
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls for weights or results in the blob store fail ({{ $labels.cause }}).
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetblobsfailing

      - alert: EvalfleetMaintenanceFailing
        expr: >-
          sum by (fleet) (rate(evalfleet_maintenance_failures_total{fleet=~".*"}[2m])) > 0
          and max by (fleet) (evalfleet_redis_up{fleet=~".*"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Redis answers, but a scheduler's upkeep keeps failing.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetmaintenancefailing

      - alert: EvalfleetPoolHasNoWorkers
        expr: >-
          max by (fleet, pool) (evalfleet_backlog_jobs{fleet=~".*"}) > 0
          and max by (fleet, pool) (evalfleet_pool_workers{fleet=~".*"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Pool {{ $labels.pool }} has jobs and no evaluator.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetpoolhasnoworkers

      - alert: EvalfleetPoolSoftwareDiffers
        expr: max by (fleet, pool) (evalfleet_pool_software{fleet=~".*"}) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Evaluators in pool {{ $labels.pool }} differ, so each job can use only some of them.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetpoolsoftwarediffers

      - alert: EvalfleetBacklogIsOld
        expr: >-
          max by (fleet, pool) (evalfleet_backlog_age_seconds{fleet=~".*"}) >= 600
          and max by (fleet, pool) (evalfleet_pool_workers{fleet=~".*"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A task in pool {{ $labels.pool }} has waited {{ $value | humanizeDuration }}.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetbacklogisold

      - alert: EvalfleetEpisodesFailing
        expr: >-
          sum by (fleet, pool) (rate(evalfleet_episode_failures_total{fleet=~".*"}[5m]))
            / sum by (fleet, pool) (rate(evalfleet_episodes_total{fleet=~".*"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of pool {{ $labels.pool }}'s episodes fail."
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetepisodesfailing

      - alert: EvalfleetEvaluatorsDying
        expr: >-
          sum by (fleet) (
            rate(evalfleet_task_retries_total{fleet=~".*", cause="lease_expired"}[5m])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tasks keep being taken from evaluators that have gone silent.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetevaluatorsdying

      - alert: EvalfleetWorkersRestarting
        expr: >-
          60 * sum by (fleet, pool, cause) (
            rate(evalfleet_worker_restarts_total{fleet=~".*", cause!="cancelled"}[5m])
          ) > 1.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Workers in pool {{ $labels.pool }} keep being replaced ({{ $labels.cause }}).
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetworkersrestarting

      - alert: EvalfleetGpuNearlyFull
        expr: >-
          evalfleet_gpu_memory_bytes{fleet=~".*"}
            / evalfleet_gpu_memory_limit_bytes{fleet=~".*"} >= 0.95
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.device }} uses {{ $value | humanizePercentage }} of its memory.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetgpunearlyfull

      - alert: EvalfleetAutoscalerFailing
        expr: sum by (fleet) (rate(evalfleet_autoscaler_errors_total{fleet=~".*"}[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The autoscaler cannot size its pools.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetautoscalerfailing

      - alert: EvalfleetTenantsFileBroken
        expr: max by (fleet) (evalfleet_tenants_file_broken{fleet=~".*"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The tenants file is broken, so its edit has no effect and no new scheduler can start.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleettenantsfilebroken

      - alert: EvalfleetTenantAtQuota
        expr: >-
          max by (fleet, tenant, quota) (
            evalfleet_tenant_quota_used{fleet=~".*"}
              / (evalfleet_tenant_quota_limit{fleet=~".*"} > 0)
          ) >= 0.95
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Tenant {{ $labels.tenant }} is at {{ $value | humanizePercentage }} of its max_{{ $labels.quota }}.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleettenantatquota

      - alert: EvalfleetTenantRefusedByQuota
        expr: >-
          sum by (fleet, tenant, quota) (
            rate(evalfleet_tenant_quota_refusals_total{fleet=~".*"}[10m])
          ) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Work of tenant {{ $labels.tenant }} was refused by its max_{{ $labels.quota }}.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleettenantrefusedbyquota
