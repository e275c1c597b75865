"""Why Kubernetes' workloads wait."""
