apiVersion: v1
kind: Namespace
metadata:
  name: logmine
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: logmine}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: logmine}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: logmine}
subjects:
  - {kind: ServiceAccount, name: logmine}
---
apiVersion: v1
kind: Service
metadata: {name: logmine}
spec:
  selector: {app.kubernetes.io/name: logmine}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: logmine}
spec:
  # Two at once would both send alerts.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: logmine}
  template:
    metadata:
      labels: {app.kubernetes.io/name: logmine}
    spec:
      serviceAccountName: logmine
      # The variables of the Service would begin with LOGMINE_, as its own settings do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: logmine
          image: logmine
          args: [why, --follow, --listen, "0.0.0.0:9464", "kube://"]
          envFrom:
            - configMapRef: {name: logmine}
            # For a LOGMINE_ALERTMANAGER that has a password in it.
            - secretRef: {name: logmine, optional: true}
          ports:
            - {name: http, containerPort: 9464}
          # Not /healthz: while logmine is blind, it must stay up and reachable to say so.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
