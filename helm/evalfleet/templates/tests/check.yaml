{{- define "evalfleet.testPod" }}
{{- $role := list . "test" }}
{{- $pools := list }}
{{- range $name, $pool := include "evalfleet.pools" . | fromJson }}
{{- if ternary $pool.replicas $pool.maxReplicas $pool.fixed }}
{{- $pools = append $pools $name }}
{{- end }}
{{- end }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "evalfleet.metadata" (append $role "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
spec:
  {{- include "evalfleet.pod" (list . .Values.scheduler) | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: check
      image: {{ include "evalfleet.image" . | quote }}
      args: [check]
      {{- include "evalfleet.container" . | nindent 6 }}
      env:
        - {name: EVALFLEET_POOL, value: {{ join "," $pools | quote }}}
        {{- include "evalfleet.clientVariables" . | nindent 8 }}
      resources:
        requests: {cpu: 50m, memory: 128Mi}
        limits: {memory: 512Mi}
      volumeMounts:
        {{- include "evalfleet.mounts" $role | nindent 8 }}
  volumes:
    {{- include "evalfleet.volumes" $role | nindent 4 }}
{{- end }}

{{- if include "evalfleet.enabled" . }}
{{ include "evalfleet.testPod" . | list . dict | include "evalfleet.withHooks" }}
{{- end }}
