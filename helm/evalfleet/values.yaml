# No image is published. Build one from docker/Dockerfile, and put it where your nodes can pull it.
image:
  # Its name, with the registry.
  repository: evalfleet
  # Empty means the chart's appVersion. A pool with GPUs adds `-gpu` to this.
  tag: ""
  # For every container, Redis included.
  pullPolicy: IfNotPresent
  # Names of Secrets that give access to the registry.
  pullSecrets: []

# A Secret with the keys `client-token`, `evaluator-token` and, unless Redis is external,
# `redis-password` (letters and digits). Empty generates one, which upgrades keep.
existingSecret: ""

# Run the policies, environments and modules that clients send, as `--allow-code` does. It is no
# sandbox: whoever has the client token can then run anything in the evaluators' pods.
allowCode: false

tls:
  # Encrypt what goes to the schedulers and to the chart's own Redis.
  enabled: false
  # A Secret with `tls.crt`, `tls.key` and `ca.crt`, such as cert-manager makes. The certificate
  # must name both Services. Empty generates an authority, which upgrades keep, and a certificate.
  existingSecret: ""
  # More DNS names for the generated certificate. It has the Services' names and `localhost`.
  extraNames: []

scheduler:
  # Any of them serves any job. With two or more there is a disruption budget.
  replicas: 2
  # Take a task from an evaluator that is silent for this long.
  leaseSeconds: 10
  # Keep a finished job for this long.
  retentionSeconds: 3600
  # Environment arguments in which clients may name files.
  allowEnvKwargs: []
  # How clients reach them.
  service:
    type: ClusterIP
    port: 50051
    annotations: {}
  # A scheduler holds a job's weights and results in memory while they pass through it.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  # Where they run. The autoscaler and the test run there too.
  nodeSelector: {}
  tolerations: []

# A Deployment of evaluators for each pool. A job names its pool, or gets `cpu`. An entry may set
# anything in `poolDefaults`. `cpu: null` removes that pool.
pools:
  cpu: {}

poolDefaults:
  # Worker processes in a pod. Give each a core.
  workers: 2
  # The bounds for autoscaling.
  minReplicas: 0
  maxReplicas: 8
  # The number of pods when `autoscaling.mode` is `none`.
  replicas: 1
  # The workers share 85% of the memory limit, and one that outgrows its share is replaced.
  resources:
    requests: {cpu: 2, memory: 1Gi}
    limits: {memory: 4Gi}
  # GPUs in a pod. With any, its policies run on them.
  gpus: 0
  # What the device plugin calls them. Time-slicing and MIG change the name.
  gpuResource: nvidia.com/gpu
  # Some clusters give GPUs only to the class `nvidia`.
  runtimeClassName: ""
  # Modules that register your environments. They must be in the image.
  envModules: []
  # A whole image reference, in place of `image`.
  image: ""
  # More variables, volumes and mounts, in Kubernetes' own form.
  env: []
  volumes: []
  volumeMounts: []
  # The size of /dev/shm. What is used of it counts against the memory limit.
  sharedMemory: 1Gi
  # A pod that is told to stop lets its tasks finish for this long, then hands them back.
  graceSeconds: 20
  # Where they run.
  nodeSelector: {}
  tolerations: []
  affinity: {}

autoscaling:
  # `builtin` needs no add-on. `keda` needs KEDA and Prometheus. `none` gives fixed sizes.
  mode: builtin
  # A pool grows until its backlog would take no longer than this.
  targetSeconds: 10
  # A pod goes when it has not been needed for this long. Keep it above the pause between two
  # generations.
  cooldownSeconds: 300
  # The built-in autoscaler's.
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}
  keda:
    # The Prometheus that scrapes the ServiceMonitor, such as http://prometheus.monitoring:9090.
    prometheusAddress: ""

redis:
  # Redis 7.0 or later, or Valkey.
  image: redis:7.4
  # Redis's maxmemory is half the memory limit, since a rewrite of its log may copy all of it.
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}
  persistence:
    # Without this, jobs and results go with the pod.
    enabled: true
    # The log grows to some times the size of the data before it is rewritten.
    size: 10Gi
    # Empty means the cluster's default class.
    storageClass: ""
  # Where it runs.
  nodeSelector: {}
  tolerations: []
  external:
    # A Secret whose key `url` is redis://:PASSWORD@HOST:PORT or rediss://. With one, the chart
    # runs no Redis. If it also has `ca.crt`, end the URL with ?ssl_ca_certs=/redis/ca.crt.
    existingSecret: ""
    # The port in that URL, for the network policy.
    port: 6379

# Who runs in the pods. Set these to null where the platform assigns them, as OpenShift does.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001

networkPolicy:
  # It takes effect only where the cluster's network plugin enforces policies.
  enabled: true
  # Peers that may call the schedulers, besides the release's own pods. Empty means anyone.
  clients: []
  # Peers that may read the metrics. Empty means anyone.
  scrapers: []
  # Evaluators may reach only DNS, Redis and the schedulers. These egress rules add to that.
  evaluatorEgress: []

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 15s
  alerts:
    enabled: false
  # Labels by which your Prometheus selects them, such as `release: kube-prometheus-stack`.
  labels: {}
  # A ConfigMap for Grafana's sidecar to load.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
