global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  # The name of a Compose service resolves to each of its containers.
  - job_name: worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464, refresh_interval: 10s}

  - job_name: scheduler
    static_configs:
      - targets: [scheduler:9464]

  - job_name: scoring
    authorization:
      credentials_file: /run/secrets/doxa_token
    static_configs:
      - targets: [scoring:8080]
    # The scheduler gives the store's totals too, and a sum over both would double them.
    metric_relabel_configs:
      - source_labels: [__name__]
        regex: doxa_(run_.*|runs|services|leases_lost_total)
        action: drop
