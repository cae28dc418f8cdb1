global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The alerts and the dashboard look for this job name. /metrics takes no key.
  - job_name: jointrank
    static_configs:
      - targets: ["jointrank:8000"]
