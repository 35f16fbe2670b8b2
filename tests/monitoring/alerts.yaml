# For `promtool test rules`. Each alert is quiet a minute before it fires.
rule_files: [../../helm/evalfleet/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: A scheduler answers until minute 2.
    interval: 1m
    input_series:
      - series: evalfleet_redis_up{fleet="a"}
        values: 1 1 1 stale
    alert_rule_test:
      - {eval_time: 7m, alertname: EvalfleetSchedulersDown}
      - eval_time: 8m
        alertname: EvalfleetSchedulersDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No scheduler answers Prometheus.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetschedulersdown

  - name: One scheduler that cannot reach it is not enough.
    interval: 1m
    input_series:
      - series: evalfleet_redis_up{fleet="a", pod="1"}
        values: 0x10
      - series: evalfleet_redis_up{fleet="a", pod="2"}
        values: 1x2 0x10
    alert_rule_test:
      - {eval_time: 4m, alertname: EvalfleetRedisDown}
      - eval_time: 5m
        alertname: EvalfleetRedisDown
        exp_alerts:
          - exp_labels: {severity: critical, fleet: a}
            exp_annotations:
              summary: No scheduler can reach Redis.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetredisdown

  - name: 79% is quiet, and so is a Redis with no limit.
    interval: 1m
    input_series:
      - series: evalfleet_redis_memory_bytes{fleet="a"}
        values: 79x9 80x10
      - series: evalfleet_redis_memory_limit_bytes{fleet="a"}
        values: 100x20
      - series: evalfleet_redis_memory_bytes{fleet="b"}
        values: 99x20
      - series: evalfleet_redis_memory_limit_bytes{fleet="b"}
        values: 0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: EvalfleetRedisNearlyFull}
      - eval_time: 15m
        alertname: EvalfleetRedisNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a}
            exp_annotations:
              summary: Redis uses 80% of its memory.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetredisnearlyfull

  - name: A pool that is asleep or served is quiet.
    interval: 1m
    input_series:
      - series: evalfleet_backlog_jobs{fleet="a", pool="gpu"}
        values: 0x14 1x15
      - series: evalfleet_pool_workers{fleet="a", pool="gpu"}
        values: 0x30
      - series: evalfleet_backlog_jobs{fleet="a", pool="cpu"}
        values: 1x30
      - series: evalfleet_pool_workers{fleet="a", pool="cpu"}
        values: 1x30
    alert_rule_test:
      - {eval_time: 24m, alertname: EvalfleetPoolHasNoWorkers}
      - eval_time: 25m
        alertname: EvalfleetPoolHasNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical, fleet: a, pool: gpu}
            exp_annotations:
              summary: Pool gpu has jobs and no evaluator.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetpoolhasnoworkers

  - name: A pool with no workers has an alert of its own.
    interval: 1m
    input_series:
      - series: evalfleet_backlog_age_seconds{fleet="a", pool="cpu"}
        values: 599x9 600x10
      - series: evalfleet_pool_workers{fleet="a", pool="cpu"}
        values: 2x20
      - series: evalfleet_backlog_age_seconds{fleet="a", pool="gpu"}
        values: 900x20
      - series: evalfleet_pool_workers{fleet="a", pool="gpu"}
        values: 0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: EvalfleetBacklogIsOld}
      - eval_time: 15m
        alertname: EvalfleetBacklogIsOld
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a, pool: cpu}
            exp_annotations:
              summary: A task in pool cpu has waited 10m 0s.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetbacklogisold

  - name: 4.9% is quiet, and 5.1% is not.
    interval: 1m
    input_series:
      - series: evalfleet_episodes_total{fleet="a", pool="cpu"}
        values: 0+1000x20
      - series: evalfleet_episode_failures_total{fleet="a", pool="cpu"}
        values: 0+51x20
      - series: evalfleet_episodes_total{fleet="a", pool="gpu"}
        values: 0+1000x20
      - series: evalfleet_episode_failures_total{fleet="a", pool="gpu"}
        values: 0+49x20
    alert_rule_test:
      - {eval_time: 10m, alertname: EvalfleetEpisodesFailing}
      - eval_time: 11m
        alertname: EvalfleetEpisodesFailing
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a, pool: cpu}
            exp_annotations:
              summary: 5.1% of pool cpu's episodes fail.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetepisodesfailing

  - name: One death is quiet, and so are orderly stops.
    interval: 1m
    input_series:
      - series: evalfleet_task_retries_total{fleet="a", cause="lease_expired"}
        values: 0+1x20
      - series: evalfleet_task_retries_total{fleet="b", cause="lease_expired"}
        values: 0 8x20
      - series: evalfleet_task_retries_total{fleet="b", cause="handed_back"}
        values: 0+9x20
    alert_rule_test:
      - {eval_time: 15m, alertname: EvalfleetEvaluatorsDying}
      - eval_time: 16m
        alertname: EvalfleetEvaluatorsDying
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a}
            exp_annotations:
              summary: Tasks keep being taken from evaluators that have gone silent.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetevaluatorsdying

  - name: One a minute is quiet, and so are cancelled jobs.
    interval: 1m
    input_series:
      - series: evalfleet_worker_restarts_total{fleet="a", pool="cpu", cause="crash"}
        values: 100+2x20
      - series: evalfleet_worker_restarts_total{fleet="a", pool="cpu", cause="memory"}
        values: 100+1x20
      - series: evalfleet_worker_restarts_total{fleet="a", pool="cpu", cause="cancelled"}
        values: 0+9x20
    alert_rule_test:
      - {eval_time: 13m, alertname: EvalfleetWorkersRestarting}
      - eval_time: 14m
        alertname: EvalfleetWorkersRestarting
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a, pool: cpu, cause: crash}
            exp_annotations:
              summary: Workers in pool cpu keep being replaced (crash).
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetworkersrestarting

  - name: 94% is quiet.
    interval: 1m
    input_series:
      - series: evalfleet_gpu_memory_bytes{fleet="a", device="0"}
        values: 94x14 95x15
      - series: evalfleet_gpu_memory_limit_bytes{fleet="a", device="0"}
        values: 100x30
    alert_rule_test:
      - {eval_time: 24m, alertname: EvalfleetGpuNearlyFull}
      - eval_time: 25m
        alertname: EvalfleetGpuNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a, device: "0"}
            exp_annotations:
              summary: GPU 0 uses 95% of its memory.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetgpunearlyfull

  - name: A short outage is quiet.
    interval: 1m
    input_series:
      - series: evalfleet_autoscaler_errors_total{fleet="a"}
        values: 0+60x20
      - series: evalfleet_autoscaler_errors_total{fleet="b"}
        values: 0 60x20
    alert_rule_test:
      - {eval_time: 10m, alertname: EvalfleetAutoscalerFailing}
      - eval_time: 11m
        alertname: EvalfleetAutoscalerFailing
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a}
            exp_annotations:
              summary: The autoscaler cannot size its pools.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetautoscalerfailing

  - name: One refusal is enough.
    interval: 1m
    input_series:
      - series: evalfleet_redis_full_refusals_total{fleet="a"}
        values: 0x4 1x20
    alert_rule_test:
      - {eval_time: 5m, alertname: EvalfleetRedisRefusesWork}
      - eval_time: 6m
        alertname: EvalfleetRedisRefusesWork
        exp_alerts:
          - exp_labels: {severity: critical, fleet: a}
            exp_annotations:
              summary: Redis is full, and new work is refused.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetredisrefuseswork

  - name: A Redis that never had a replica is quiet.
    interval: 1m
    input_series:
      - series: evalfleet_redis_replicas{fleet="a"}
        values: 2 1 1 0x20
      - series: evalfleet_redis_replicas{fleet="b"}
        values: 0x23
    alert_rule_test:
      - {eval_time: 12m, alertname: EvalfleetRedisHasNoReplica}
      - eval_time: 13m
        alertname: EvalfleetRedisHasNoReplica
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a}
            exp_annotations:
              summary: Redis has lost its last replica.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetredishasnoreplica

  - name: A failover that loses nothing is quiet.
    interval: 1m
    input_series:
      - series: evalfleet_job_resubmissions_total{fleet="a"}
        values: 0x4 1x20
      - series: evalfleet_job_resubmissions_total{fleet="b"}
        values: 0x25
      - series: evalfleet_redis_failovers_total{fleet="b"}
        values: 0 1x24
    alert_rule_test:
      - {eval_time: 5m, alertname: EvalfleetRedisLostJobs}
      - eval_time: 6m
        alertname: EvalfleetRedisLostJobs
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a}
            exp_annotations:
              summary: Redis lost jobs that it had accepted, and may have lost published models.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetredislostjobs

  - name: A short outage is quiet, but one damaged blob is not.
    interval: 1m
    input_series:
      - series: evalfleet_blob_errors_total{fleet="a", cause="unavailable"}
        values: 0 5 9x20
      - series: evalfleet_blob_errors_total{fleet="a", cause="damaged"}
        values: 0 1x21
    alert_rule_test:
      - {eval_time: 10m, alertname: EvalfleetBlobsFailing}
      - eval_time: 11m
        alertname: EvalfleetBlobsFailing
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a, cause: damaged}
            exp_annotations:
              summary: Calls for weights or results in the blob store fail (damaged).
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetblobsfailing

  - name: While Redis is down, only that is reported.
    interval: 1m
    input_series:
      - series: evalfleet_maintenance_failures_total{fleet="a"}
        values: 0+60x20
      - series: evalfleet_redis_up{fleet="a"}
        values: 0x9 1x10
    alert_rule_test:
      - {eval_time: 14m, alertname: EvalfleetMaintenanceFailing}
      - eval_time: 15m
        alertname: EvalfleetMaintenanceFailing
        exp_alerts:
          - exp_labels: {severity: critical, fleet: a}
            exp_annotations:
              summary: Redis answers, but a scheduler's upkeep keeps failing.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetmaintenancefailing

  - name: A rollout that ends is quiet.
    interval: 1m
    input_series:
      - series: evalfleet_pool_software{fleet="a", pool="cpu"}
        values: 1 2x40
      - series: evalfleet_pool_software{fleet="a", pool="gpu"}
        values: 1 2x20 1x20
    alert_rule_test:
      - {eval_time: 30m, alertname: EvalfleetPoolSoftwareDiffers}
      - eval_time: 31m
        alertname: EvalfleetPoolSoftwareDiffers
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a, pool: cpu}
            exp_annotations:
              summary: Evaluators in pool cpu differ, so each job can use only some of them.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleetpoolsoftwarediffers

  - name: One scheduler with a broken file is enough, and an edit that is soon mended is quiet.
    interval: 1m
    input_series:
      - series: evalfleet_tenants_file_broken{fleet="a", pod="1"}
        values: 0x10
      - series: evalfleet_tenants_file_broken{fleet="a", pod="2"}
        values: 0 1 1 0 0 1x5
    alert_rule_test:
      - {eval_time: 3m, alertname: EvalfleetTenantsFileBroken}
      - {eval_time: 6m, alertname: EvalfleetTenantsFileBroken}
      - eval_time: 7m
        alertname: EvalfleetTenantsFileBroken
        exp_alerts:
          - exp_labels: {severity: critical, fleet: a}
            exp_annotations:
              summary: The tenants file is broken, so its edit has no effect and no new scheduler can start.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleettenantsfilebroken

  - name: 94% is quiet, and so are no quota and a quota of 0. Two schedulers give one alert.
    interval: 1m
    input_series:
      - series: evalfleet_tenant_quota_used{fleet="a", pod="1", tenant="vision", quota="stored_bytes"}
        values: 94x9 95x40
      - series: evalfleet_tenant_quota_limit{fleet="a", pod="1", tenant="vision", quota="stored_bytes"}
        values: 100x50
      - series: evalfleet_tenant_quota_used{fleet="a", pod="2", tenant="vision", quota="stored_bytes"}
        values: 94x9 95x40
      - series: evalfleet_tenant_quota_limit{fleet="a", pod="2", tenant="vision", quota="stored_bytes"}
        values: 100x50
      - series: evalfleet_tenant_quota_used{fleet="a", pod="1", tenant="vision", quota="queued_jobs"}
        values: 500x50
      - series: evalfleet_tenant_quota_used{fleet="a", pod="1", tenant="closed", quota="stored_bytes"}
        values: 7x50
      - series: evalfleet_tenant_quota_limit{fleet="a", pod="1", tenant="closed", quota="stored_bytes"}
        values: 0x50
    alert_rule_test:
      - {eval_time: 39m, alertname: EvalfleetTenantAtQuota}
      - eval_time: 40m
        alertname: EvalfleetTenantAtQuota
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a, tenant: vision, quota: stored_bytes}
            exp_annotations:
              summary: Tenant vision is at 95% of its max_stored_bytes.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleettenantatquota

  - name: One refusal is enough, and its alert ends. Old refusals are quiet.
    interval: 1m
    input_series:
      - series: evalfleet_tenant_quota_refusals_total{fleet="a", tenant="vision", quota="queued_jobs"}
        values: 0x4 1x20
      - series: evalfleet_tenant_quota_refusals_total{fleet="a", tenant="robots", quota="queued_jobs"}
        values: 9x25
    alert_rule_test:
      - {eval_time: 5m, alertname: EvalfleetTenantRefusedByQuota}
      - eval_time: 6m
        alertname: EvalfleetTenantRefusedByQuota
        exp_alerts:
          - exp_labels: {severity: warning, fleet: a, tenant: vision, quota: queued_jobs}
            exp_annotations:
              summary: Work of tenant vision was refused by its max_queued_jobs.
              runbook: docs/how-to/respond-to-an-alert.md#evalfleettenantrefusedbyquota
      - {eval_time: 16m, alertname: EvalfleetTenantRefusedByQuota}
