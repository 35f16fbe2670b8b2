global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: scheduler
    static_configs:
      - targets: ["scheduler:9090"]
    relabel_configs:
      - {target_label: fleet, replacement: compose}

  # The name has an address for each replica.
  - job_name: evaluator
    dns_sd_configs:
      - {names: [evaluator], type: A, port: 9090, refresh_interval: 5s}
    relabel_configs:
      - {target_label: fleet, replacement: compose}
      - {target_label: pool, replacement: cpu}
