{{- /* Takes (list $ NAME POOL). */}}
{{- define "evalfleet.evaluatorPod" }}
{{- $ := first . }}
{{- $name := index . 1 }}
{{- $pool := last . }}
{{- $role := list $ "evaluator" }}
{{- $resources := $pool.resources | default dict }}
{{- if $pool.gpus }}
{{- $resources = merge (dict "limits" (dict $pool.gpuResource (int $pool.gpus))) $resources }}
{{- end }}
metadata:
  labels:
    {{- include "evalfleet.selector" $role | nindent 4 }}
    evalfleet/pool: {{ quote $name }}
spec:
  {{- include "evalfleet.pod" (list $ $pool) | nindent 2 }}
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: {{ add (int $pool.graceSeconds) 10 }}
  containers:
    - name: evaluator
      image: {{ $pool.image | default (print (include "evalfleet.image" $) (empty $pool.gpus | ternary "" "-gpu")) | quote }}
      args: [evaluator]
      {{- include "evalfleet.container" $ | nindent 6 }}
      env:
        - {name: EVALFLEET_SCHEDULER, value: {{ include "evalfleet.address" $ | quote }}}
        - {name: EVALFLEET_METRICS, value: "0.0.0.0:9090"}
        - {name: EVALFLEET_POOL, value: {{ quote $name }}}
        - {name: EVALFLEET_WORKERS, value: {{ int $pool.workers | quote }}}
        - {name: EVALFLEET_GRACE, value: {{ int $pool.graceSeconds | quote }}}
        {{- if $pool.gpus }}
        - {name: EVALFLEET_DEVICE, value: cuda}
        {{- else }}
        # A container that asks for no GPU may otherwise be shown all of them.
        - {name: NVIDIA_VISIBLE_DEVICES, value: void}
        {{- end }}
        {{- with $pool.envModules }}
        - {name: EVALFLEET_ENV_MODULE, value: {{ join "," . | quote }}}
        {{- end }}
        {{- if $.Values.allowCode }}
        - {name: EVALFLEET_ALLOW_CODE, value: "true"}
        {{- end }}
        {{- include "evalfleet.tlsVariables" $ | nindent 8 }}
        {{- include "evalfleet.secretVariable" (list $ "EVALFLEET_EVALUATOR_TOKEN" "evaluator-token") | nindent 8 }}
        {{- include "evalfleet.storeVariables" $ | nindent 8 }}
      {{- with include "evalfleet.blobCredentials" $ }}{{ nindent 6 . }}{{ end }}
      ports:
        - {name: metrics, containerPort: 9090}
      {{- include "evalfleet.probes" $ | nindent 6 }}
      resources:
        {{- toYaml $resources | nindent 8 }}
      volumeMounts:
        {{- include "evalfleet.mounts" $role | nindent 8 }}
        - {name: shm, mountPath: /dev/shm}
  volumes:
    {{- include "evalfleet.volumes" $role | nindent 4 }}
    - name: shm
      emptyDir: {medium: Memory, sizeLimit: {{ $pool.sharedMemory }}}
{{- end }}

{{- if include "evalfleet.enabled" . }}
{{- $role := list . "evaluator" }}
{{- range $name, $pool := include "evalfleet.pools" . | fromJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "evalfleet.metadata" (append $role (print "pool-" $name)) | nindent 2 }}
    evalfleet/pool: {{ quote $name }}
spec:
  {{- /* Where an autoscaler owns the number, an upgrade must leave it alone. */}}
  {{- if $pool.fixed }}
  replicas: {{ int $pool.replicas }}
  {{- end }}
  strategy:
    # One may go before another comes, since a pool may fill its nodes or hold their only GPU.
    rollingUpdate: {maxUnavailable: 25%, maxSurge: 0}
  selector:
    matchLabels:
      {{- include "evalfleet.selector" $role | nindent 6 }}
      evalfleet/pool: {{ quote $name }}
  template:
    {{- list $ $name $pool | include "evalfleet.evaluatorPod" | list $ $pool | include "evalfleet.withHooks" | nindent 4 }}
{{- end }}
{{- end }}
