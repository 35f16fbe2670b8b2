{{- $autoscaling := .Values.autoscaling }}
{{- if and (include "evalfleet.enabled" .) (eq $autoscaling.mode "keda") }}
{{- $address := required "autoscaling.keda.prometheusAddress: expected a URL, since the mode is keda" $autoscaling.keda.prometheusAddress }}
{{- range $name, $pool := include "evalfleet.pools" . | fromJson }}
{{- if not $pool.fixed }}
{{- $series := printf "{fleet=%q, pool=%q}" (include "evalfleet.fleet" $) $name }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- /* KEDA adds nine characters to name an HPA, and allows 63. */}}
  {{- $suffix := ternary $name (sha256sum $name | trunc 8) (le (len $pool.deployment) 59) }}
  {{- include "evalfleet.metadata" (list $ "evaluator" $suffix) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $pool.deployment }}}
  minReplicaCount: {{ int $pool.minReplicas }}
  maxReplicaCount: {{ int $pool.maxReplicas }}
  pollingInterval: 5
  cooldownPeriod: {{ $autoscaling.cooldownSeconds }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: {{ $autoscaling.cooldownSeconds }}}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ quote $address }}
        # The workers needed: enough for the backlog but no more than its episodes, and one for
        # any job, whether it waits, runs, or came and went between two scrapes.
        query: >-
          max(
            max(evalfleet_backlog_work_seconds{{ $series }}) / {{ $autoscaling.targetSeconds }}
              <= max(evalfleet_backlog_episodes{{ $series }})
            or max(evalfleet_backlog_episodes{{ $series }})
          ) >= 1
          or max(evalfleet_backlog_jobs{{ $series }})
            + sum(rate(evalfleet_jobs_total{{ $series }}[1m])) > bool 0
        threshold: {{ int $pool.workers | quote }}
        # No answer must not pass for no work.
        ignoreNullValues: "false"
{{- end }}
{{- end }}
{{- end }}
