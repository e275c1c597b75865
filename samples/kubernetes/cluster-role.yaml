# All that `logmine kube://` needs. Bind it to the user or the service account that logmine runs as.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: logmine
rules:
  - apiGroups: [""]
    resources: [nodes, pods, events, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch]
