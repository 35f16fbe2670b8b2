{{- if include "evalfleet.enabled" . }}
{{- $name := include "evalfleet.name" . }}
{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "evalfleet.metadata" (list . "" "") | nindent 2 }}
data:
  {{- range list "client-token" "evaluator-token" "redis-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) }}
  {{- end }}
{{- end }}

{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}
{{- $names := include "evalfleet.tlsNames" . }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (print $name "-tls")).data | default dict }}
{{- if not (get $data "ca.key") }}
{{- $ca := genCA (print $name "-ca") 3650 }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "ca.key" (b64enc $ca.Key) }}
{{- end }}
{{- if ne (get $data "names") (b64enc $names) }}
{{- $ca := buildCustomCert (get $data "ca.crt") (get $data "ca.key") }}
{{- $cert := genSignedCert $name (list "127.0.0.1") (splitList "," $names | compact) 3650 $ca }}
{{- $data = merge (dict "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) "names" (b64enc $names)) $data }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "evalfleet.metadata" (list . "" "tls") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}

{{- if and .Values.tls.mutual (not .Values.tls.existingClientSecret) }}
{{- $client := (lookup "v1" "Secret" .Release.Namespace (print $name "-client-tls")).data | default dict }}
{{- if ne (get $client "ca.crt") (get $data "ca.crt") }}
{{- /* It names no host, so whoever holds it cannot pass for a server. */}}
{{- $cert := buildCustomCert (get $data "ca.crt") (get $data "ca.key") | genSignedCert "evalfleet client" nil nil 3650 }}
{{- $client = dict "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) "ca.crt" (get $data "ca.crt") }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "evalfleet.metadata" (list . "" "client-tls") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $client | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
