{{- define "evalfleet.autoscalerPools" }}
{{- $pools := dict }}
{{- range $poolName, $pool := include "evalfleet.pools" . | fromJson }}
{{- $_ := set $pools $poolName (pick $pool "deployment" "workers" "minReplicas" "maxReplicas") }}
{{- end }}
{{- toJson $pools }}
{{- end }}

{{- define "evalfleet.autoscalerPod" }}
{{- $autoscaling := .Values.autoscaling }}
{{- $role := list . "autoscaler" }}
metadata:
  labels:
    {{- include "evalfleet.selector" $role | nindent 4 }}
  annotations:
    checksum/pools: {{ include "evalfleet.autoscalerPools" . | sha256sum }}
spec:
  {{- include "evalfleet.pod" (list . .Values.scheduler) | nindent 2 }}
  serviceAccountName: {{ include "evalfleet.autoscalerAccount" . | quote }}
  containers:
    - name: autoscaler
      image: {{ include "evalfleet.image" . | quote }}
      args: [autoscaler]
      {{- include "evalfleet.container" . | nindent 6 }}
      env:
        - {name: EVALFLEET_POOLS, value: /config/pools.json}
        - name: EVALFLEET_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - {name: EVALFLEET_TARGET, value: {{ quote $autoscaling.targetSeconds }}}
        - {name: EVALFLEET_COOLDOWN, value: {{ quote $autoscaling.cooldownSeconds }}}
        - {name: EVALFLEET_METRICS, value: "0.0.0.0:9090"}
        {{- if not $autoscaling.markIdlePods }}
        - {name: EVALFLEET_NO_MARK_PODS, value: "true"}
        {{- end }}
        {{- include "evalfleet.clientVariables" . | nindent 8 }}
      ports:
        - {name: metrics, containerPort: 9090}
      {{- include "evalfleet.probes" . | nindent 6 }}
      resources:
        {{- toYaml $autoscaling.resources | nindent 8 }}
      volumeMounts:
        {{- include "evalfleet.mounts" $role | nindent 8 }}
        - {name: config, mountPath: /config, readOnly: true}
  volumes:
    {{- include "evalfleet.volumes" $role | nindent 4 }}
    - name: config
      configMap: {name: {{ include "evalfleet.name" . }}-autoscaler}
{{- end }}

{{- $autoscaling := .Values.autoscaling }}
{{- if and (include "evalfleet.enabled" .) (eq $autoscaling.mode "builtin") }}
{{- $role := list . "autoscaler" }}
{{- $name := print (include "evalfleet.name" .) "-autoscaler" }}
{{- $metadata := include "evalfleet.metadata" (append $role "autoscaler") }}
{{- $pools := include "evalfleet.autoscalerPools" . | fromJson }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $metadata | nindent 2 }}
data:
  pools.json: |
    {{- toPrettyJson $pools | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: 1
  # Two at once would undo each other's work.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "evalfleet.selector" $role | nindent 6 }}
  template:
    {{- include "evalfleet.autoscalerPod" . | list . $autoscaling | include "evalfleet.withHooks" | nindent 4 }}
{{- if not $autoscaling.serviceAccountName }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames:
      {{- range $pools }}
      - {{ .deployment }}
      {{- end }}
    verbs: [get, patch]
  {{- if $autoscaling.markIdlePods }}
  # A Role cannot pick pods by label, so an admission policy narrows this.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "evalfleet.autoscalerAccount" . | quote }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
