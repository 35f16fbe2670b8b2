# With false, the chart makes nothing. A parent chart can name this in a `condition`.
enabled: true

# What a parent chart shares with all its subcharts. This chart reads none of it.
global: {}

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

tenants:
  # A Secret that holds the tenants file, which names each team with its tokens, weight and quotas.
  # Only the schedulers mount it, and an edit needs no restart. Empty means one team.
  existingSecret: ""
  # The file's key in that Secret.
  key: tenants.json

tls:
  # Encrypt what goes to the schedulers and to the chart's own Redis.
  enabled: false
  # A Secret with `tls.crt`, `tls.key` and `ca.crt`, such as cert-manager makes. The certificate
  # must name both Services. Empty generates an authority, which upgrades keep, and a certificate.
  existingSecret: ""
  # More DNS names for the generated certificate. It has the Services' names and `localhost`.
  extraNames: []
  # The schedulers and the chart's Redis also require a certificate from whoever connects.
  mutual: false
  # For mutual TLS, a Secret with the `tls.crt` and `tls.key` that the pods present. The authority
  # in `ca.crt` must have signed it. Empty generates one, if the chart generates the authority.
  existingClientSecret: ""

# What every pod gets, in Kubernetes' own form. Each part below takes the same keys for its pods.
allPods:
  # An entry replaces an earlier one of the same name, or a mount at the same path.
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  # One that has no `securityContext` gets that of the chart's containers.
  initContainers: []
  # The labels by which the chart selects its pods cannot be set.
  podLabels: {}
  podAnnotations: {}
  # It must exist already.
  priorityClassName: ""
  # It must exist already. Its token is not mounted, and the autoscaler keeps an account of its own.
  serviceAccountName: ""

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
  # A scheduler holds a job's whole result in memory while it sends it.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  # Where they run. The autoscaler and the test run there too.
  nodeSelector: {}
  tolerations: []
  # As in `allPods`, and added to it.
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  initContainers: []
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  serviceAccountName: ""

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
  # The size of /dev/shm. What is used of it counts against the memory limit.
  sharedMemory: 1Gi
  # A pod that is told to stop lets its tasks finish for this long, then hands them back.
  graceSeconds: 20
  # Where they run.
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # As in `allPods`, and added to it.
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  initContainers: []
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  serviceAccountName: ""

autoscaling:
  # `builtin` needs no add-on. `keda` needs KEDA and Prometheus. `none` gives fixed sizes.
  mode: builtin
  # A pool grows until its backlog would take no longer than this.
  targetSeconds: 10
  # A pod goes when it has not been needed for this long. Keep it above the pause between two
  # generations.
  cooldownSeconds: 300
  # Let the built-in autoscaler mark idle pods, so that they go first when a pool shrinks. This adds
  # a ValidatingAdmissionPolicy, which needs Kubernetes 1.30 and rights over the whole cluster.
  markIdlePods: false
  # The built-in autoscaler's.
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}
  # As in `allPods`, and added to it. An account that is named here gets the autoscaler's Role.
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  initContainers: []
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  serviceAccountName: ""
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
  # As in `allPods`, and added to it.
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  initContainers: []
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  serviceAccountName: ""
  external:
    # A Secret whose key `url` is what `--redis` takes: redis://, rediss:// or redis+sentinel://.
    # With one, the chart runs no Redis. Its `ca.crt`, `tls.crt` and `tls.key`, if it has them, are
    # in /redis, so the URL can end with ?ssl_ca_certs=/redis/ca.crt.
    existingSecret: ""
    # The ports of Redis and of its Sentinels, for the network policy.
    port: 6379
    sentinelPort: 26379

# Where weights and large results are kept. With neither `url` nor `existingClaim`, it is Redis.
blobs:
  # s3://BUCKET/PREFIX, in any storage that is compatible with S3.
  url: ""
  # A Secret whose keys become variables: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and
  # perhaps AWS_ENDPOINT_URL. Leave it empty if the pods' service account gives access.
  existingSecret: ""
  # The storage's port, for the network policy.
  port: 443
  # In place of `url`, a claim that every scheduler and evaluator can mount (ReadWriteMany).
  existingClaim: ""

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
  # Evaluators may reach only DNS, Redis, S3 and the schedulers. These egress rules add to that.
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
