apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata: {name: n1, labels: {kubernetes.io/hostname: n1}}
  status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: n2, labels: {kubernetes.io/hostname: n2}}
  status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: n3, labels: {kubernetes.io/hostname: n3}}
  spec: {taints: [{key: dedicated, value: db, effect: NoSchedule}]}
  status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: cache-5f6d7c8b9-b2b2b
    namespace: shop
    uid: uid-cache-5f6d7c8b9-b2b2b
    creationTimestamp: "2024-06-01T09:00:00Z"
    labels: {app: cache, pod-template-hash: 5f6d7c8b9}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cache-5f6d7c8b9, controller: true}]
  spec:
    containers: [{name: cache, image: "example/cache:2", resources: {requests: {cpu: "2500m", memory: 1Gi}}}]
    nodeName: n1
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    name: cache-5f6d7c8b9-c4c4c
    namespace: shop
    uid: uid-cache-5f6d7c8b9-c4c4c
    creationTimestamp: "2024-06-01T09:00:00Z"
    labels: {app: cache, pod-template-hash: 5f6d7c8b9}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cache-5f6d7c8b9, controller: true}]
  spec:
    containers: [{name: cache, image: "example/cache:2", resources: {requests: {cpu: "2500m", memory: 1Gi}}}]
    nodeName: n2
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-5f6d7c8b9-x2x2x
    namespace: shop
    uid: uid-web-5f6d7c8b9-x2x2x
    creationTimestamp: "2024-06-01T10:00:00Z"
    labels: {app: web, pod-template-hash: 5f6d7c8b9}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5f6d7c8b9, controller: true}]
  spec:
    containers: [{name: web, image: "example/web:2", resources: {requests: {cpu: "2", memory: 1Gi}}}]
  status: {phase: Pending}
- apiVersion: v1
  kind: Event
  metadata: {name: web-5f6d7c8b9-x2x2x.1, namespace: shop, uid: uid-event}
  involvedObject: {kind: Pod, name: web-5f6d7c8b9-x2x2x, namespace: shop, uid: uid-web-5f6d7c8b9-x2x2x}
  reason: FailedScheduling
  message: "0/3 nodes are available: 1 node(s) had untolerated taint {dedicated: db}, 2 Insufficient cpu."
  count: 9
  firstTimestamp: "2024-06-01T10:00:00Z"
  lastTimestamp: "2024-06-01T10:40:00Z"
kind: List
