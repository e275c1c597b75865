apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: logmine
resources: [cluster-role.yaml, logmine.yaml]
# Build the Containerfile, push the image, and name it here.
images:
  - {name: logmine, newName: registry.example/logmine, newTag: 1.3.0}
configMapGenerator:
  - name: logmine
    literals:
      - LOGMINE_CLUSTER=production
      # Name each member of an Alertmanager cluster, with spaces between them.
      - LOGMINE_ALERTMANAGER=http://alertmanager-main-0.alertmanager-operated.monitoring:9093
      - LOGMINE_ALERT_AFTER=10m
      # Where an alert's link leads. This one works behind `kubectl -n logmine port-forward svc/logmine 9464`.
      - LOGMINE_EXTERNAL_URL=http://localhost:9464/
