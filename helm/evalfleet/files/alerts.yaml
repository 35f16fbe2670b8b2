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

      - alert: EvalfleetPoolHasNoWorkers
        expr: >-
          max by (fleet, pool) (evalfleet_backlog_jobs{fleet=~".*"}) > 0
          and max by (fleet, pool) (evalfleet_pool_workers{fleet=~".*"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Pool {{ $labels.pool }} has jobs and no evaluator.
          runbook: docs/how-to/respond-to-an-alert.md#evalfleetpoolhasnoworkers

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
