{{- define "evalfleet.redisPod" }}
{{- $redis := .Values.redis }}
{{- $role := list . "redis" }}
{{- $limit := dig "resources" "limits" "memory" "none" $redis | toString }}
{{- if not (regexMatch "^[0-9]+(\\.[0-9]+)?[MGT]i?$" $limit) }}
{{- fail (printf "redis.resources.limits.memory: expected a size such as 512Mi or 4Gi, got %s" $limit) }}
{{- end }}
{{- $units := dict "M" 1000000 "G" 1000000000 "T" 1000000000000 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $maxMemory := mulf (regexFind "[0-9.]+" $limit) (regexFind "[A-Z].*" $limit | get $units) 0.5 | int64 }}
metadata:
  labels:
    {{- include "evalfleet.selector" $role | nindent 4 }}
  {{- with include "evalfleet.certificateChecksum" . }}{{ nindent 2 . }}{{ end }}
spec:
  {{- include "evalfleet.pod" (list . $redis) | nindent 2 }}
  automountServiceAccountToken: false
  containers:
    - name: redis
      image: {{ quote $redis.image }}
      command: [redis-server]
      args:
        - --requirepass
        - $(REDISCLI_AUTH)
        - --dir
        - /data
        - --maxmemory
        - {{ quote $maxMemory }}
        # An evicted key would be a lost job.
        - --maxmemory-policy
        - noeviction
        - --save
        - ""
        {{- if $redis.persistence.enabled }}
        # Anything less could lose a job that has been accepted.
        - --appendonly
        - "yes"
        - --appendfsync
        - always
        {{- end }}
        {{- if .Values.tls.enabled }}
        {{- list "--port" "0" "--tls-port" "6379" "--tls-auth-clients" (empty .Values.tls.mutual | ternary "no" "yes") "--tls-cert-file" "/tls/tls.crt" "--tls-key-file" "/tls/tls.key" | toYaml | nindent 8 }}
        {{- end }}
        {{- if .Values.tls.mutual }}
        - --tls-ca-cert-file
        - /tls/ca.crt
        {{- end }}
        # For the probe, and for `kubectl exec`.
        - --unixsocket
        - /tmp/redis.sock
      {{- include "evalfleet.container" . | nindent 6 }}
      env:
        {{- include "evalfleet.secretVariable" (list . "REDISCLI_AUTH" "redis-password") | nindent 8 }}
      ports:
        - {name: redis, containerPort: 6379}
      readinessProbe:
        exec: {command: [sh, -c, "redis-cli -s /tmp/redis.sock ping | grep -q PONG"]}
        periodSeconds: 3
        timeoutSeconds: 3
        failureThreshold: 5
      # While it loads its data it answers with an error, and so counts as alive.
      livenessProbe:
        exec: {command: [redis-cli, -s, /tmp/redis.sock, ping]}
        timeoutSeconds: 5
        failureThreshold: 12
      resources:
        {{- toYaml $redis.resources | nindent 8 }}
      volumeMounts:
        {{- include "evalfleet.mounts" $role | nindent 8 }}
        - {name: data, mountPath: /data}
  volumes:
    {{- include "evalfleet.volumes" $role | nindent 4 }}
    {{- if not $redis.persistence.enabled }}
    - {name: data, emptyDir: {}}
    {{- end }}
{{- end }}

{{- $redis := .Values.redis }}
{{- if and (include "evalfleet.enabled" .) (not $redis.external.existingSecret) }}
{{- $role := list . "redis" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "evalfleet.metadata" (append $role "redis") | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "evalfleet.name" . }}-redis
  selector:
    matchLabels:
      {{- include "evalfleet.selector" $role | nindent 6 }}
  template:
    {{- include "evalfleet.redisPod" . | list . $redis | include "evalfleet.withHooks" | nindent 4 }}
  {{- if $redis.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $redis.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $redis.persistence.size }}}
  {{- end }}
---
# Not headless: its address outlasts the pod, so no client waits for a cached name to expire.
apiVersion: v1
kind: Service
metadata:
  {{- include "evalfleet.metadata" (append $role "redis") | nindent 2 }}
spec:
  selector:
    {{- include "evalfleet.selector" $role | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
