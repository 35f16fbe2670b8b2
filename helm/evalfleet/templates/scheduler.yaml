{{- define "evalfleet.schedulerPod" }}
{{- $scheduler := .Values.scheduler }}
{{- $role := list . "scheduler" }}
metadata:
  labels:
    {{- include "evalfleet.selector" $role | nindent 4 }}
  {{- with include "evalfleet.certificateChecksum" . }}{{ nindent 2 . }}{{ end }}
spec:
  {{- include "evalfleet.pod" (list . $scheduler) | nindent 2 }}
  automountServiceAccountToken: false
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "evalfleet.selector" $role | nindent 10 }}
  containers:
    - name: scheduler
      image: {{ include "evalfleet.image" . | quote }}
      args: [scheduler]
      {{- include "evalfleet.container" . | nindent 6 }}
      env:
        # The services take 0.0.0.0 to mean every address, of IPv6 too.
        - {name: EVALFLEET_LISTEN, value: "0.0.0.0:50051"}
        - {name: EVALFLEET_METRICS, value: "0.0.0.0:9090"}
        - {name: EVALFLEET_POOL, value: {{ include "evalfleet.poolNames" . | quote }}}
        - {name: EVALFLEET_LEASE, value: {{ int $scheduler.leaseSeconds | quote }}}
        - {name: EVALFLEET_RETENTION, value: {{ int $scheduler.retentionSeconds | quote }}}
        {{- with $scheduler.allowEnvKwargs }}
        - {name: EVALFLEET_ALLOW_ENV_KWARG, value: {{ join "," . | quote }}}
        {{- end }}
        {{- if .Values.allowCode }}
        - {name: EVALFLEET_ALLOW_CODE, value: "true"}
        {{- end }}
        {{- if (.Values.tenants).existingSecret }}
        - {name: EVALFLEET_TENANTS, value: /tenants/tenants.json}
        {{- end }}
        {{- if .Values.tls.enabled }}
        - {name: EVALFLEET_TLS_CERT, value: /tls/tls.crt}
        - {name: EVALFLEET_TLS_KEY, value: /tls/tls.key}
        {{- end }}
        {{- if .Values.tls.mutual }}
        - {name: EVALFLEET_TLS_CLIENT_CA, value: /tls/ca.crt}
        {{- end }}
        {{- include "evalfleet.secretVariable" (list . "EVALFLEET_CLIENT_TOKEN" "client-token") | nindent 8 }}
        {{- include "evalfleet.secretVariable" (list . "EVALFLEET_EVALUATOR_TOKEN" "evaluator-token") | nindent 8 }}
        {{- include "evalfleet.storeVariables" . | nindent 8 }}
      {{- with include "evalfleet.blobCredentials" . }}{{ nindent 6 . }}{{ end }}
      ports:
        - {name: grpc, containerPort: 50051}
        - {name: metrics, containerPort: 9090}
      {{- include "evalfleet.probes" . | nindent 6 }}
      lifecycle:
        # It serves on while the Service stops sending it connections.
        preStop:
          exec: {command: [sleep, "3"]}
      resources:
        {{- toYaml $scheduler.resources | nindent 8 }}
      volumeMounts:
        {{- include "evalfleet.mounts" $role | nindent 8 }}
  volumes:
    {{- include "evalfleet.volumes" $role | nindent 4 }}
{{- end }}

{{- if include "evalfleet.enabled" . }}
{{- $scheduler := .Values.scheduler }}
{{- $role := list . "scheduler" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "evalfleet.metadata" (append $role "scheduler") | nindent 2 }}
spec:
  replicas: {{ $scheduler.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "evalfleet.selector" $role | nindent 6 }}
  template:
    {{- include "evalfleet.schedulerPod" . | list . $scheduler | include "evalfleet.withHooks" | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "evalfleet.metadata" (append $role "") | nindent 2 }}
  {{- with $scheduler.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $scheduler.service.type }}
  selector:
    {{- include "evalfleet.selector" $role | nindent 4 }}
  ports:
    - {name: grpc, port: {{ $scheduler.service.port }}, targetPort: grpc}
{{- if gt (int $scheduler.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "evalfleet.metadata" (append $role "scheduler") | nindent 2 }}
spec:
  maxUnavailable: 1
  # While Redis is away none is ready, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "evalfleet.selector" $role | nindent 6 }}
{{- end }}
{{- end }}
