# With honor_labels, logmine's own `app` and `cluster` win over target labels of those names, as Kubernetes' service
# discovery often adds. Without it Prometheus renames them, and the alerts of all apps merge into one.
scrape_configs:
  - job_name: logmine
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9464"]
