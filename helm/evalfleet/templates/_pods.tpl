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

{{/* Takes (list $ VARIABLE KEY). */}}
{{- define "evalfleet.secretVariable" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: {name: {{ include "evalfleet.secret" (first .) | quote }}, key: {{ last . }}}
{{- end }}

{{- define "evalfleet.redisVariables" -}}
{{- with .Values.redis.external.existingSecret -}}
- name: EVALFLEET_REDIS
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: url}
{{- else -}}
{{ include "evalfleet.secretVariable" (list . "REDIS_PASSWORD" "redis-password") }}
- name: EVALFLEET_REDIS
  {{- $place := printf "://:$(REDIS_PASSWORD)@%s-redis:6379" (include "evalfleet.name" .) }}
  value: {{ ternary (print "rediss" $place "?ssl_ca_certs=/tls/ca.crt") (print "redis" $place) .Values.tls.enabled | quote }}
{{- end }}
{{- end }}

{{- define "evalfleet.clientVariables" -}}
- {name: EVALFLEET_CONNECT, value: {{ include "evalfleet.address" . | quote }}}
{{ include "evalfleet.secretVariable" (list . "EVALFLEET_TOKEN" "client-token") }}
{{- if .Values.tls.enabled }}
- {name: EVALFLEET_TLS_CA, value: /tls/ca.crt}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT), as the volumes do. */}}
{{- define "evalfleet.mounts" -}}
{{- $ := first . -}}
- {name: tmp, mountPath: /tmp}
{{- if $.Values.tls.enabled }}
- {name: tls, mountPath: /tls, readOnly: true}
{{- end }}
{{- if and $.Values.redis.external.existingSecret (has (last .) (list "scheduler" "evaluator")) }}
- {name: redis, mountPath: /redis, readOnly: true}
{{- end }}
{{- end }}

{{/* Only the servers see the certificate's key. */}}
{{- define "evalfleet.volumes" -}}
{{- $ := first . -}}
- {name: tmp, emptyDir: {}}
{{- if $.Values.tls.enabled }}
- name: tls
  secret:
    secretName: {{ include "evalfleet.tlsSecret" $ | quote }}
    items:
      - {key: ca.crt, path: ca.crt}
      {{- if has (last .) (list "scheduler" "redis") }}
      - {key: tls.crt, path: tls.crt}
      - {key: tls.key, path: tls.key}
      {{- end }}
{{- end }}
{{- if and $.Values.redis.external.existingSecret (has (last .) (list "scheduler" "evaluator")) }}
- name: redis
  secret:
    secretName: {{ quote $.Values.redis.external.existingSecret }}
    optional: true
    items: [{key: ca.crt, path: ca.crt}]
{{- end }}
{{- end }}
