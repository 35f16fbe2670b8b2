# Redis, a scheduler, two evaluators, Prometheus and Grafana on one machine, on its loopback alone.
# `make compose` writes the secrets to docker/.env and starts it.
name: evalfleet

x-evalfleet: &evalfleet
  image: evalfleet:0.1.0
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9090/readyz')"]
    interval: 5s
    start_period: 60s

x-variables: &variables
  EVALFLEET_REDIS: redis://:${REDIS_PASSWORD:?run make compose}@redis:6379
  EVALFLEET_EVALUATOR_TOKEN: ${EVALUATOR_TOKEN:?run make compose}
  EVALFLEET_METRICS: 0.0.0.0:9090
  EVALFLEET_ALLOW_CODE: ${ALLOW_CODE:-false}

services:
  redis:
    image: redis:7.4
    restart: unless-stopped
    command: >-
      redis-server --requirepass ${REDIS_PASSWORD:?run make compose}
      --appendonly yes --appendfsync always --save ""
      --maxmemory 2gb --maxmemory-policy noeviction
    volumes: ["redis:/data"]

  scheduler:
    <<: *evalfleet
    build: {context: .., dockerfile: docker/Dockerfile}
    command: [scheduler]
    environment:
      <<: *variables
      EVALFLEET_LISTEN: 0.0.0.0:50051
      EVALFLEET_CLIENT_TOKEN: ${EVALFLEET_TOKEN:?run make compose}
    ports: ["127.0.0.1:50051:50051"]
    depends_on: [redis]

  evaluator:
    <<: *evalfleet
    pull_policy: never # It is the image that the scheduler builds.
    command: [evaluator]
    environment:
      <<: *variables
      EVALFLEET_SCHEDULER: scheduler:50051
      EVALFLEET_WORKERS: ${WORKERS:-2}
    deploy: {replicas: 2}
    shm_size: 1gb
    stop_grace_period: 30s
    depends_on: [scheduler]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/evalfleet/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:11.6.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run make compose}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/evalfleet.json
    volumes:
      - ./compose/datasources.yaml:/etc/grafana/provisioning/datasources/evalfleet.yaml:ro
      - ./compose/dashboards.yaml:/etc/grafana/provisioning/dashboards/evalfleet.yaml:ro
      - ../helm/evalfleet/files/dashboard.json:/dashboards/evalfleet.json:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

volumes:
  redis:
  prometheus:
