{{- $role := list . "evaluator" }}
{{- range $name, $pool := include "evalfleet.pools" . | fromJson }}
{{- $resources := $pool.resources | default dict }}
{{- if $pool.gpus }}
{{- $resources = merge (dict "limits" (dict $pool.gpuResource (int $pool.gpus))) $resources }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "evalfleet.metadata" (append $role (print "pool-" $name)) | nindent 2 }}
    evalfleet/pool: {{ quote $name }}
spec:
  {{- /* Where an autoscaler owns the number, an upgrade must leave it alone. */}}
  {{- if eq $.Values.autoscaling.mode "none" }}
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
    metadata:
      labels:
        {{- include "evalfleet.selector" $role | nindent 8 }}
        evalfleet/pool: {{ quote $name }}
    spec:
      {{- include "evalfleet.pod" (list $ $pool) | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add (int $pool.graceSeconds) 10 }}
      containers:
        - name: evaluator
          image: {{ $pool.image | default (print (include "evalfleet.image" $) (empty $pool.gpus | ternary "" "-gpu")) | quote }}
          args: [evaluator]
          {{- include "evalfleet.container" $ | nindent 10 }}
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
            {{- if $.Values.tls.enabled }}
            - {name: EVALFLEET_TLS_CA, value: /tls/ca.crt}
            {{- end }}
            {{- include "evalfleet.secretVariable" (list $ "EVALFLEET_EVALUATOR_TOKEN" "evaluator-token") | nindent 12 }}
            {{- include "evalfleet.redisVariables" $ | nindent 12 }}
            {{- with $pool.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: metrics, containerPort: 9090}
          {{- include "evalfleet.probes" $ | nindent 10 }}
          resources:
            {{- toYaml $resources | nindent 12 }}
          volumeMounts:
            {{- include "evalfleet.mounts" $role | nindent 12 }}
            - {name: shm, mountPath: /dev/shm}
            {{- with $pool.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- include "evalfleet.volumes" $role | nindent 8 }}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: {{ $pool.sharedMemory }}}
        {{- with $pool.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
