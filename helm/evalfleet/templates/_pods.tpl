{{/* What every pod has. Takes (list $ VALUES), where VALUES say where it runs. */}}
{{- define "evalfleet.pod" -}}
{{- $ := first . -}}
{{/* A Service named evalfleet would otherwise set variables that begin with EVALFLEET_. */ -}}
enableServiceLinks: false
securityContext:
  {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") "fsGroupChangePolicy" "OnRootMismatch" }}
  {{- merge (deepCopy ($.Values.podSecurityContext | default dict)) $restricted | toYaml | nindent 2 }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" "affinity" "runtimeClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "evalfleet.container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A server reads its certificate once, so a new one must bring new pods. */}}
{{- define "evalfleet.certificateChecksum" -}}
{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) -}}
annotations:
  checksum/certificate: {{ include "evalfleet.tlsNames" . | sha256sum }}
{{- end }}
{{- end }}

{{- define "evalfleet.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 3
  timeoutSeconds: 3
{{- end }}
