{{/* Not empty, unless `enabled` is false. An upgrade with --reuse-values may lack any newer value. */}}
{{- define "evalfleet.enabled" -}}
{{ if ne (toString .Values.enabled) "false" }}true{{ end }}
{{- end }}

{{/* Short enough that every suffix fits, the hash in a StatefulSet's labels too. */}}
{{- define "evalfleet.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-evalfleet") (contains "evalfleet" .Release.Name) }}
{{- if gt (len $name) 44 }}
{{- $name = print (trunc 37 $name | trimSuffix "-") "-" (sha256sum $name | trunc 6) }}
{{- end }}
{{- $name }}
{{- end }}

{{/* The `fleet` label on this release's metrics. */}}
{{- define "evalfleet.fleet" -}}
{{ .Release.Namespace }}/{{ .Release.Name }}
{{- end }}

{{- define "evalfleet.secret" -}}
{{ .Values.existingSecret | default (include "evalfleet.name" .) }}
{{- end }}

{{- define "evalfleet.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (print (include "evalfleet.name" .) "-tls") }}
{{- end }}

{{- define "evalfleet.clientTlsSecret" -}}
{{ .Values.tls.existingClientSecret | default (print (include "evalfleet.name" .) "-client-tls") }}
{{- end }}

{{/* Never the account in `allPods`, or every pod would have the autoscaler's rights. */}}
{{- define "evalfleet.autoscalerAccount" -}}
{{ .Values.autoscaling.serviceAccountName | default (print (include "evalfleet.name" .) "-autoscaler") }}
{{- end }}

{{- define "evalfleet.address" -}}
{{ include "evalfleet.name" . }}:{{ .Values.scheduler.service.port }}
{{- end }}

{{- define "evalfleet.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Takes (list $ COMPONENT). An empty component selects the whole release. */}}
{{- define "evalfleet.selector" -}}
app.kubernetes.io/name: evalfleet
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT SUFFIX). It ends in the labels, so that more can follow. */}}
{{- define "evalfleet.metadata" -}}
{{- $ := first . -}}
name: {{ include "evalfleet.name" $ }}{{ with index . 2 }}-{{ . }}{{ end }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "evalfleet.selector" (list $ (index . 1)) | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
{{- end }}

{{/* Each pool laid over the defaults, as JSON. One that is `fixed` has `replicas` pods and no autoscaler. */}}
{{- define "evalfleet.pools" -}}
{{- $pools := dict }}
{{- range $name, $given := .Values.pools }}
{{- $pool := mergeOverwrite (deepCopy $.Values.poolDefaults) $given }}
{{- if gt (int $pool.minReplicas) (int $pool.maxReplicas) }}
{{- fail (printf "pools.%s.minReplicas: expected at most maxReplicas (%v), got %v" $name $pool.maxReplicas $pool.minReplicas) }}
{{- end }}
{{- $mode := $.Values.autoscaling.mode }}
{{- $_ := set $pool "fixed" (eq $mode "none") }}
{{- /* KEDA refuses a maximum of 0. */}}
{{- if and (eq $mode "keda") (eq (int $pool.maxReplicas) 0) }}
{{- $_ := mergeOverwrite $pool (dict "fixed" true "replicas" 0) }}
{{- end }}
{{- $_ := set $pool "deployment" (print (include "evalfleet.name" $) "-pool-" $name) }}
{{- $_ := set $pools $name $pool }}
{{- else }}
{{- fail "pools: expected at least one, got none" }}
{{- end }}
{{- toJson $pools }}
{{- end }}

{{- define "evalfleet.poolNames" -}}
{{ keys .Values.pools | sortAlpha | join "," }}
{{- end }}

{{/* The names in the generated certificate, with commas between them. */}}
{{- define "evalfleet.tlsNames" -}}
{{- $name := include "evalfleet.name" . }}
{{- $qualified := print $name "." .Release.Namespace }}
{{- $own := list $name $qualified (print $qualified ".svc") (print $qualified ".svc.cluster.local") (print $name "-redis") "localhost" }}
{{- concat $own .Values.tls.extraNames | join "," }}
{{- end }}
