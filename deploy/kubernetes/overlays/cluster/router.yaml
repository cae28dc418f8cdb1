apiVersion: apps/v1
kind: Deployment
metadata:
  name: jointrank-router
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: jointrank-router}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jointrank-router}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: jointrank-router}
      containers:
        - name: haproxy
          image: haproxy:2.6
          # HAProxy's resolver needs whole names.
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: REPLICA_0
              value: jointrank-0.jointrank-replicas.$(NAMESPACE).svc.cluster.local:8000
            - name: REPLICA_1
              value: jointrank-1.jointrank-replicas.$(NAMESPACE).svc.cluster.local:8000
            - name: REPLICA_2
              value: jointrank-2.jointrank-replicas.$(NAMESPACE).svc.cluster.local:8000
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /routerz, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /usr/local/etc/haproxy}
      volumes:
        - name: config
          configMap: {name: jointrank-router}
