{{- $policy := .Values.networkPolicy }}
{{- define "evalfleet.peer" -}}
- podSelector:
    matchLabels:
      {{- include "evalfleet.selector" . | nindent 6 }}
{{- end }}
{{- if and (include "evalfleet.enabled" .) $policy.enabled }}
# Nothing comes in but scrapes, and what the policies below add.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "evalfleet.metadata" (list . "" "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "evalfleet.selector" (list . "") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9090}]
      {{- with $policy.scrapers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "evalfleet.metadata" (list . "scheduler" "scheduler") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "evalfleet.selector" (list . "scheduler") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 50051}]
      {{- with $policy.clients }}
      from:
        {{- include "evalfleet.peer" (list $ "") | nindent 8 }}
        {{- toYaml . | nindent 8 }}
      {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "evalfleet.metadata" (list . "evaluator" "evaluator") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "evalfleet.selector" (list . "evaluator") | nindent 6 }}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # A policy sees the port of the pod behind a Service, and OpenShift's DNS pods listen on this.
    - ports: [{port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
    - ports: [{port: 50051}, {port: 6379}]
      to:
        {{- include "evalfleet.peer" (list . "") | nindent 8 }}
    {{- if .Values.redis.external.existingSecret }}
    - ports: [{port: {{ .Values.redis.external.port }}}]
    - ports: [{port: {{ .Values.redis.external.sentinelPort | default 26379 }}}]
    {{- end }}
    {{- if (.Values.blobs).url }}
    - ports: [{port: {{ .Values.blobs.port | default 443 }}}]
    {{- end }}
    {{- with $policy.evaluatorEgress }}{{ toYaml . | nindent 4 }}{{ end }}
{{- if not .Values.redis.external.existingSecret }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "evalfleet.metadata" (list . "redis" "redis") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "evalfleet.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6379}]
      from:
        {{- include "evalfleet.peer" (list . "scheduler") | nindent 8 }}
        {{- include "evalfleet.peer" (list . "evaluator") | nindent 8 }}
{{- end }}
{{- end }}
