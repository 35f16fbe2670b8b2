{{- if include "evalfleet.enabled" . }}
{{- $monitoring := .Values.monitoring }}
{{- $fleet := include "evalfleet.fleet" . }}
# Lists every pod that has metrics. One that is not ready has the most to tell.
apiVersion: v1
kind: Service
metadata:
  {{- include "evalfleet.metadata" (list . "metrics" "metrics") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "evalfleet.selector" (list . "") | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}

{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "evalfleet.metadata" (list . "" "") | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "evalfleet.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $monitoring.serviceMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: fleet, replacement: {{ quote $fleet }}}
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_evalfleet_pool]
          targetLabel: pool
{{- end }}

{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "evalfleet.metadata" (list . "" "") | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `fleet=~".*"` (printf "fleet=%q" $fleet) | fromYaml | toYaml | nindent 2 }}
{{- end }}

{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "evalfleet.metadata" (list . "" "dashboard") | nindent 2 }}
    {{- with $monitoring.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  evalfleet.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
