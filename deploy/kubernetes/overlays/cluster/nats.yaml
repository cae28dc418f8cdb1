apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: jointrank-nats
spec:
  replicas: 3
  serviceName: jointrank-nats
  podManagementPolicy: Parallel # no node is ready until two have met
  selector:
    matchLabels: {app.kubernetes.io/name: jointrank-nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jointrank-nats}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      # Two nodes on one machine would take the quorum down with it.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: jointrank-nats}
      containers:
        - name: nats
          image: nats:2.15
          args: [--config, /etc/nats/nats.conf]
          env:
            - name: NATS_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: SECRET
              valueFrom:
                secretKeyRef: {name: jointrank, key: nats-password}
            - name: NATS_PASSWORD
              value: '"$(SECRET)"'
            - name: NATS_ROUTES
              value: >-
                ["nats://route:$(SECRET)@jointrank-nats-0.jointrank-nats:6222",
                "nats://route:$(SECRET)@jointrank-nats-1.jointrank-nats:6222",
                "nats://route:$(SECRET)@jointrank-nats-2.jointrank-nats:6222"]
          ports:
            - {name: client, containerPort: 4222}
            - {name: route, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          # An update waits until the node has caught up.
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/nats}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: jointrank-nats}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 100Gi
---
apiVersion: v1
kind: Service
metadata:
  name: jointrank-nats
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: jointrank-nats}
  ports:
    - {name: client, port: 4222, targetPort: client}
    - {name: route, port: 6222, targetPort: route}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jointrank-nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: jointrank-nats}
