{{- $autoscaling := .Values.autoscaling }}
{{- if eq $autoscaling.mode "builtin" }}
{{- $role := list . "autoscaler" }}
{{- $name := print (include "evalfleet.name" .) "-autoscaler" }}
{{- $metadata := include "evalfleet.metadata" (append $role "autoscaler") }}
{{- $pools := dict }}
{{- range $poolName, $pool := include "evalfleet.pools" . | fromJson }}
{{- $_ := set $pools $poolName (pick $pool "deployment" "workers" "minReplicas" "maxReplicas") }}
{{- end }}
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
    metadata:
      labels:
        {{- include "evalfleet.selector" $role | nindent 8 }}
      annotations:
        checksum/pools: {{ toJson $pools | sha256sum }}
    spec:
      {{- include "evalfleet.pod" (list . .Values.scheduler) | nindent 6 }}
      serviceAccountName: {{ $name }}
      containers:
        - name: autoscaler
          image: {{ include "evalfleet.image" . | quote }}
          args: [autoscaler]
          {{- include "evalfleet.container" . | nindent 10 }}
          env:
            - {name: EVALFLEET_POOLS, value: /config/pools.json}
            - name: EVALFLEET_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: EVALFLEET_TARGET, value: {{ quote $autoscaling.targetSeconds }}}
            - {name: EVALFLEET_COOLDOWN, value: {{ quote $autoscaling.cooldownSeconds }}}
            - {name: EVALFLEET_METRICS, value: "0.0.0.0:9090"}
            {{- include "evalfleet.clientVariables" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9090}
          {{- include "evalfleet.probes" . | nindent 10 }}
          resources:
            {{- toYaml $autoscaling.resources | nindent 12 }}
          volumeMounts:
            {{- include "evalfleet.mounts" $role | nindent 12 }}
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        {{- include "evalfleet.volumes" $role | nindent 8 }}
        - name: config
          configMap: {name: {{ $name }}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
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
  # To mark the idle ones. Their names are not known beforehand.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
