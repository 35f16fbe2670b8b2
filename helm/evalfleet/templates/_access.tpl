{{/* The variables and volumes by which a pod reaches the schedulers, Redis and the blobs. */}}

{{/* Takes (list $ VARIABLE KEY). */}}
{{- define "evalfleet.secretVariable" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: {name: {{ include "evalfleet.secret" (first .) | quote }}, key: {{ last . }}}
{{- end }}

{{- define "evalfleet.storeVariables" -}}
{{- with .Values.redis.external.existingSecret -}}
- name: EVALFLEET_REDIS
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: url}
{{- else -}}
{{ include "evalfleet.secretVariable" (list . "REDIS_PASSWORD" "redis-password") }}
- name: EVALFLEET_REDIS
  {{- $place := printf "://:$(REDIS_PASSWORD)@%s-redis:6379" (include "evalfleet.name" .) }}
  {{- $files := print "?ssl_ca_certs=/tls/ca.crt" (empty .Values.tls.mutual | ternary "" "&ssl_certfile=/client-tls/tls.crt&ssl_keyfile=/client-tls/tls.key") }}
  value: {{ ternary (print "rediss" $place $files) (print "redis" $place) .Values.tls.enabled | quote }}
{{- end }}
{{- if or (.Values.blobs).url (.Values.blobs).existingClaim }}
- {name: EVALFLEET_BLOBS, value: {{ .Values.blobs.url | default "file:///blobs" | quote }}}
{{- end }}
{{- end }}

{{- define "evalfleet.blobCredentials" -}}
{{- with (.Values.blobs).existingSecret -}}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
{{- end }}

{{- define "evalfleet.tlsVariables" -}}
{{- if .Values.tls.enabled -}}
- {name: EVALFLEET_TLS_CA, value: /tls/ca.crt}
{{- end }}
{{- if .Values.tls.mutual }}
- {name: EVALFLEET_TLS_CERT, value: /client-tls/tls.crt}
- {name: EVALFLEET_TLS_KEY, value: /client-tls/tls.key}
{{- end }}
{{- end }}

{{- define "evalfleet.clientVariables" -}}
- {name: EVALFLEET_CONNECT, value: {{ include "evalfleet.address" . | quote }}}
{{ include "evalfleet.secretVariable" (list . "EVALFLEET_TOKEN" "client-token") }}
{{ include "evalfleet.tlsVariables" . }}
{{- end }}

{{/* Takes (list $ COMPONENT), as the volumes do. Each is mounted whole at its name, so that edits reach it. */}}
{{- define "evalfleet.mounts" -}}
{{- range include "evalfleet.volumes" . | fromYamlArray }}
{{- $readOnly := or (hasKey . "secret") (dig "persistentVolumeClaim" "readOnly" false .) }}
- {name: {{ .name }}, mountPath: /{{ .name }}{{ if $readOnly }}, readOnly: true{{ end }}}
{{- end }}
{{- end }}

{{/* Only the servers see their certificate's key, and only the schedulers write blobs. */}}
{{- define "evalfleet.volumes" -}}
{{- $ := first . -}}
{{- $usesStore := has (last .) (list "scheduler" "evaluator") -}}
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
{{- if and $.Values.tls.mutual (ne (last .) "redis") }}
- name: client-tls
  secret:
    secretName: {{ include "evalfleet.clientTlsSecret" $ | quote }}
    items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
{{- end }}
{{- if and $usesStore $.Values.redis.external.existingSecret }}
- name: redis
  secret:
    secretName: {{ quote $.Values.redis.external.existingSecret }}
    optional: true
    items: [{key: ca.crt, path: ca.crt}, {key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
{{- end }}
{{- if and $usesStore ($.Values.blobs).existingClaim }}
- name: blobs
  persistentVolumeClaim:
    claimName: {{ quote $.Values.blobs.existingClaim }}
    readOnly: {{ eq (last .) "evaluator" }}
{{- end }}
{{- if and (eq (last .) "scheduler") ($.Values.tenants).existingSecret }}
- name: tenants
  secret:
    secretName: {{ quote $.Values.tenants.existingSecret }}
    items: [{key: {{ include "evalfleet.tenantsKey" $ | quote }}, path: tenants.json}]
{{- end }}
{{- end }}
