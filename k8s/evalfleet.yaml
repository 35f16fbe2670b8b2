# Rendered from helm/evalfleet by `make manifests`. Change the chart, or kustomization.yaml.
---
# Source: evalfleet/templates/network-policies.yaml
# Nothing comes in but scrapes, and what the policies below add.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: evalfleet
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: evalfleet
      app.kubernetes.io/instance: "evalfleet"
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9090}]
---
# Source: evalfleet/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: evalfleet-scheduler
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: evalfleet
      app.kubernetes.io/instance: "evalfleet"
      app.kubernetes.io/component: scheduler
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 50051}]
---
# Source: evalfleet/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: evalfleet-evaluator
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: evaluator
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: evalfleet
      app.kubernetes.io/instance: "evalfleet"
      app.kubernetes.io/component: evaluator
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # A policy sees the port of the pod behind a Service, and OpenShift's DNS pods listen on this.
    - ports: [{port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
    - ports: [{port: 50051}, {port: 6379}]
      to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: evalfleet
              app.kubernetes.io/instance: "evalfleet"
---
# Source: evalfleet/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: evalfleet-redis
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: redis
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: evalfleet
      app.kubernetes.io/instance: "evalfleet"
      app.kubernetes.io/component: redis
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6379}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: evalfleet
              app.kubernetes.io/instance: "evalfleet"
              app.kubernetes.io/component: scheduler
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: evalfleet
              app.kubernetes.io/instance: "evalfleet"
              app.kubernetes.io/component: evaluator

---
# Source: evalfleet/templates/scheduler.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: evalfleet-scheduler
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  # While Redis is away none is ready, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: evalfleet
      app.kubernetes.io/instance: "evalfleet"
      app.kubernetes.io/component: scheduler

---
# Source: evalfleet/templates/autoscaler.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: evalfleet-autoscaler
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: autoscaler
    app.kubernetes.io/version: "0.1.0"
---
# Source: evalfleet/templates/autoscaler.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: evalfleet-autoscaler
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: autoscaler
    app.kubernetes.io/version: "0.1.0"
data:
  pools.json: |
    {
      "cpu": {
        "deployment": "evalfleet-pool-cpu",
        "maxReplicas": 8,
        "minReplicas": 0,
        "workers": 2
      }
    }
---
# Source: evalfleet/templates/autoscaler.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evalfleet-autoscaler
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: autoscaler
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames:
      - evalfleet-pool-cpu
    verbs: [get, patch]
---
# Source: evalfleet/templates/autoscaler.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evalfleet-autoscaler
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: autoscaler
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: evalfleet-autoscaler}
subjects:
  - {kind: ServiceAccount, name: "evalfleet-autoscaler", namespace: "evalfleet"}

---
# Source: evalfleet/templates/monitoring.yaml
# Lists every pod that has metrics. One that is not ready has the most to tell.
apiVersion: v1
kind: Service
metadata:
  name: evalfleet-metrics
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: metrics
    app.kubernetes.io/version: "0.1.0"
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}

---
# Source: evalfleet/templates/redis.yaml
# Not headless: its address outlasts the pod, so no client waits for a cached name to expire.
apiVersion: v1
kind: Service
metadata:
  name: evalfleet-redis
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: redis
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: redis
  ports:
    - {name: redis, port: 6379, targetPort: redis}

---
# Source: evalfleet/templates/scheduler.yaml
apiVersion: v1
kind: Service
metadata:
  name: evalfleet
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: scheduler
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
# Source: evalfleet/templates/autoscaler.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: evalfleet-autoscaler
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: autoscaler
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  # Two at once would undo each other's work.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: evalfleet
      app.kubernetes.io/instance: "evalfleet"
      app.kubernetes.io/component: autoscaler
  template:
    metadata:
      annotations:
        checksum/pools: f6d2212e47eb01df1abe112d24b0b9f2c38e9bc8971102bd741e41d6ba893d3a
      labels:
        app.kubernetes.io/component: autoscaler
        app.kubernetes.io/instance: evalfleet
        app.kubernetes.io/name: evalfleet
    spec:
      containers:
      - args:
        - autoscaler
        env:
        - name: EVALFLEET_POOLS
          value: /config/pools.json
        - name: EVALFLEET_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: EVALFLEET_TARGET
          value: "10"
        - name: EVALFLEET_COOLDOWN
          value: "300"
        - name: EVALFLEET_METRICS
          value: 0.0.0.0:9090
        - name: EVALFLEET_NO_MARK_PODS
          value: "true"
        - name: EVALFLEET_CONNECT
          value: evalfleet:50051
        - name: EVALFLEET_TOKEN
          valueFrom:
            secretKeyRef:
              key: client-token
              name: evalfleet
        image: evalfleet:0.1.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: metrics
          timeoutSeconds: 5
        name: autoscaler
        ports:
        - containerPort: 9090
          name: metrics
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 3
          timeoutSeconds: 3
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 50m
            memory: 192Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 90
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 2
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /tmp
          name: tmp
        - mountPath: /config
          name: config
          readOnly: true
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: evalfleet-autoscaler
      volumes:
      - emptyDir: {}
        name: tmp
      - configMap:
          name: evalfleet-autoscaler
        name: config
---
# Source: evalfleet/templates/evaluators.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: evalfleet-pool-cpu
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: evaluator
    app.kubernetes.io/version: "0.1.0"
    evalfleet/pool: "cpu"
spec:
  strategy:
    # One may go before another comes, since a pool may fill its nodes or hold their only GPU.
    rollingUpdate: {maxUnavailable: 25%, maxSurge: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: evalfleet
      app.kubernetes.io/instance: "evalfleet"
      app.kubernetes.io/component: evaluator
      evalfleet/pool: "cpu"
  template:
    metadata:
      labels:
        app.kubernetes.io/component: evaluator
        app.kubernetes.io/instance: evalfleet
        app.kubernetes.io/name: evalfleet
        evalfleet/pool: cpu
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - evaluator
        env:
        - name: EVALFLEET_SCHEDULER
          value: evalfleet:50051
        - name: EVALFLEET_METRICS
          value: 0.0.0.0:9090
        - name: EVALFLEET_POOL
          value: cpu
        - name: EVALFLEET_WORKERS
          value: "2"
        - name: EVALFLEET_GRACE
          value: "20"
        - name: NVIDIA_VISIBLE_DEVICES
          value: void
        - name: EVALFLEET_EVALUATOR_TOKEN
          valueFrom:
            secretKeyRef:
              key: evaluator-token
              name: evalfleet
        - name: REDIS_PASSWORD
          valueFrom:
            secretKeyRef:
              key: redis-password
              name: evalfleet
        - name: EVALFLEET_REDIS
          value: redis://:$(REDIS_PASSWORD)@evalfleet-redis:6379
        image: evalfleet:0.1.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: metrics
          timeoutSeconds: 5
        name: evaluator
        ports:
        - containerPort: 9090
          name: metrics
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 3
          timeoutSeconds: 3
        resources:
          limits:
            memory: 4Gi
          requests:
            cpu: 2
            memory: 1Gi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 90
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 2
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /tmp
          name: tmp
        - mountPath: /dev/shm
          name: shm
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 30
      volumes:
      - emptyDir: {}
        name: tmp
      - emptyDir:
          medium: Memory
          sizeLimit: 1Gi
        name: shm

---
# Source: evalfleet/templates/scheduler.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: evalfleet-scheduler
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: evalfleet
      app.kubernetes.io/instance: "evalfleet"
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/component: scheduler
        app.kubernetes.io/instance: evalfleet
        app.kubernetes.io/name: evalfleet
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - scheduler
        env:
        - name: EVALFLEET_LISTEN
          value: 0.0.0.0:50051
        - name: EVALFLEET_METRICS
          value: 0.0.0.0:9090
        - name: EVALFLEET_POOL
          value: cpu
        - name: EVALFLEET_LEASE
          value: "10"
        - name: EVALFLEET_RETENTION
          value: "3600"
        - name: EVALFLEET_CLIENT_TOKEN
          valueFrom:
            secretKeyRef:
              key: client-token
              name: evalfleet
        - name: EVALFLEET_EVALUATOR_TOKEN
          valueFrom:
            secretKeyRef:
              key: evaluator-token
              name: evalfleet
        - name: REDIS_PASSWORD
          valueFrom:
            secretKeyRef:
              key: redis-password
              name: evalfleet
        - name: EVALFLEET_REDIS
          value: redis://:$(REDIS_PASSWORD)@evalfleet-redis:6379
        image: evalfleet:0.1.0
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            exec:
              command:
              - sleep
              - "3"
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: metrics
          timeoutSeconds: 5
        name: scheduler
        ports:
        - containerPort: 50051
          name: grpc
        - containerPort: 9090
          name: metrics
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 3
          timeoutSeconds: 3
        resources:
          limits:
            memory: 2Gi
          requests:
            cpu: 250m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 90
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 2
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /tmp
          name: tmp
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: scheduler
            app.kubernetes.io/instance: evalfleet
            app.kubernetes.io/name: evalfleet
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - emptyDir: {}
        name: tmp
---
# Source: evalfleet/templates/redis.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: evalfleet-redis
  namespace: "evalfleet"
  labels:
    app.kubernetes.io/name: evalfleet
    app.kubernetes.io/instance: "evalfleet"
    app.kubernetes.io/component: redis
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  serviceName: evalfleet-redis
  selector:
    matchLabels:
      app.kubernetes.io/name: evalfleet
      app.kubernetes.io/instance: "evalfleet"
      app.kubernetes.io/component: redis
  template:
    metadata:
      labels:
        app.kubernetes.io/component: redis
        app.kubernetes.io/instance: evalfleet
        app.kubernetes.io/name: evalfleet
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - --requirepass
        - $(REDISCLI_AUTH)
        - --dir
        - /data
        - --maxmemory
        - "2147483648"
        - --maxmemory-policy
        - noeviction
        - --save
        - ""
        - --appendonly
        - "yes"
        - --appendfsync
        - always
        - --unixsocket
        - /tmp/redis.sock
        command:
        - redis-server
        env:
        - name: REDISCLI_AUTH
          valueFrom:
            secretKeyRef:
              key: redis-password
              name: evalfleet
        image: redis:7.4
        imagePullPolicy: IfNotPresent
        livenessProbe:
          exec:
            command:
            - redis-cli
            - -s
            - /tmp/redis.sock
            - ping
          failureThreshold: 12
          timeoutSeconds: 5
        name: redis
        ports:
        - containerPort: 6379
          name: redis
        readinessProbe:
          exec:
            command:
            - sh
            - -c
            - redis-cli -s /tmp/redis.sock ping | grep -q PONG
          failureThreshold: 5
          periodSeconds: 3
          timeoutSeconds: 3
        resources:
          limits:
            memory: 4Gi
          requests:
            cpu: 250m
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /tmp
          name: tmp
        - mountPath: /data
          name: data
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      volumes:
      - emptyDir: {}
        name: tmp
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
